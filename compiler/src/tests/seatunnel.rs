use std::path::Path;

use super::check_file;
use crate::{Database, Options};

#[track_caller]
fn check(annotated: &str) {
    check_file("job.conf", annotated);
}

const SOURCE: &str = "source { FakeSource { schema { fields { sku = string, qty = int } } } }";

#[test]
fn every_independent_mistake_is_reported_on_its_token() {
    check(
        r#"
env { job.mode = streaming, paralelism = 2 }
#                ^^^^^^^^^ E801 only batch
#                           ^^^^^^^^^^ E502 `parallelism`
source {
  FakeSource { plugin_output = a, schema { fields { n = tinyint } }, rows = [{ kind = DELETE, fields = [300] }] }
#                                                                                     ^^^^^^ E801 `INSERT`
#                                                                                                       ^^^ E805 8 bits
  LocalFile { plugin_output = b, path = in, encoding = "UTF-8", file_format_type = orc, schema { fields { n = uuid } } }
#                                                                                  ^^^ E801 `json`
#                                                                                                             ^^^^ E801 `bigint`
  Kafka { plugin_output = c, topic = ${nowhere} }
# ^^^^^ E801 `LocalFile`
}
sink {
  LocalFile { plugin_input = "a, b", batch_size = ${size}, file_filter_modified_start = 1 }
# ^^^^^^^^^ E503 sink LocalFile: it needs `path`
#                                                 ^^^^^^^ E802 `size` in `batch_size`
#                                                          ^^^^^^^^^^^^^^^^^^^^^^^^^^ E801 unsupported
  Console { plugin_input = c, metadata_datasource_id = x }
#                             ^^^^^^^^^^^^^^^^^^^^^^ E801 unsupported
}"#,
    );
}

#[test]
fn a_slip_or_an_unsupported_option_draws_one_error() {
    check(
        r#"
source {
  LocalFile { plugin_output = a, pth = in, file_format_type = csv, schem { fields { n = int } } }
#                                ^^^ E502 `path`
#                                                                  ^^^^^ E502 `schema`
  LocalFile { plugin_output = b, path = in, file_format_type = orc, stripe_size = 5 }
#                                                              ^^^ E801 unsupported
  Jdbc { plugin_output = c, url = "jdbc:sqlite:x", table_list = [], fetch_siz = 5 }
#                                                  ^^^^^^^^^^ E801 unsupported
#                                                                   ^^^^^^^^^ W800 `fetch_size`
}
sink {
  LocalFile { plugin_input = [a, b, c], path = out, sink_columns = [n] }
  Console { plugin_inpt = a }
#           ^^^^^^^^^^^ E502 `plugin_input`
}"#,
    );
}

#[test]
fn wiring_is_checked() {
    check(
        r#"
source {
  FakeSource { plugin_output = a, plugin_input = b, schema { fields { n = int } } }
#                                 ^^^^^^^^^^^^ E803 reads no other
  FakeSource { plugin_output = a, schema { fields { n = int } } }
#                              ^ E001
}
transform {
  Filter { plugin_input = c, plugin_output = b, fields = [n] }
#                         ^ E003 cycle
  Filter { plugin_input = b, plugin_output = c, fields = [n] }
  Filter { plugin_input = [], fields = [n] }
# ^^^^^^ E803 `plugin_output`
#                         ^^ E803 empty
}
sink { Console { plugin_input = [a, a], source_table_name = b } }
#                                   ^ E803 twice
#                                       ^^^^^^^^^^^^^^^^^ E803 differ"#,
    );
    check(
        r#"
source { FakeSource { plugin_output = a, schema { fields { n = int } } } }
transform { Filter { plugin_output = b, fields = [n] } }
#                                    ^ W803 nothing reads
sink { Console { plugin_input = a } }"#,
    );
}

#[test]
fn sql_mistakes_point_into_the_query() {
    for (query, carets) in [
        ("select 'é', qyt from dual", "            ^^^ E806 `qty`"),
        ("select sum(qty) from dual", "       ^^^ E801 `regexp_like`"),
        ("select qty from dual order by 1", "                     ^^^^^^^^ E801 ORDER BY is unsupported"),
        ("select qty from dual a left join b", "                       ^^^^^^^^^ E801 LEFT JOIN"),
        ("select distinct qty from dual", "       ^^^^^^^^ E801 DISTINCT"),
        ("select qty, sku * 2 from dual", "            ^^^^^^^ E807 string"),
        ("select qty from dual where qty", "                           ^^^ E807 condition"),
        ("select *, 1 qty from dual", "            ^^^ E806 two columns"),
        ("select (qty from dual", "            ^ E807 expected"),
    ] {
        check(&format!(
            "{SOURCE}\nsink {{ Console {{}} }}\ntransform {{Sql {{query = \"{query}\"}}}}\n#                        {carets}"
        ));
    }
}

#[test]
fn an_open_brace_hides_what_would_follow_from_it() {
    check(
        "source { FakeSource { schema { fields { n = int } } }
#      ^ E800 never closed
sink { Console {} }",
    );
}

fn codes(text: &str) -> Vec<&'static str> {
    let (mut database, path) = (Database::default(), Path::new("job.conf"));
    database.set_file(path, text.as_bytes());
    database
        .compile(database.unit(path, Options::default()))
        .diagnostics
        .iter()
        .map(|found| found.code.name())
        .collect()
}

#[test]
fn growth_without_end_is_refused() {
    let doubling: String =
        (0..60).map(|level| format!("a{} = [${{a{level}}}, ${{a{level}}}]\n", level + 1)).collect();
    let chain: String = (0..5000).map(|level| format!("a{level} = ${{a{}}}\n", level + 1)).collect();
    for (keys, name) in
        [(&*format!("a0 = x\n{doubling}"), "a60"), (&chain, "a0"), ("a = ${b}, b = ${a}", "a")]
    {
        assert!(
            codes(&format!("{keys}\nenv {{ jars = ${{{name}}} }}\n{SOURCE}\nsink {{ Console {{}} }}"))
                .contains(&"E802"),
            "{name}"
        );
    }
    let nested = "nullif(".repeat(25) + "qty" + &", 1)".repeat(25);
    for item in [
        "(".repeat(9999) + "1",
        "1".to_owned() + &" + 1".repeat(99_999),
        "qty".to_owned() + &" is null".repeat(999),
        nested,
    ] {
        assert_eq!(
            codes(&format!(
                "{SOURCE}\ntransform {{ Sql {{ query = \"select {item} from dual\" }} }}\nsink {{ Console {{}} }}"
            )),
            ["E807"]
        );
    }
}

/// A job with no error has a plan, or compiling it panics.
#[test]
fn a_damaged_job_gets_a_plan_or_an_error() {
    let unit = r#"env { parallelism = 2 , job.name = x }
source { FakeSource { plugin_output = a , int.min = 1 , date.day.template = [ 3 ] , schema { table = "d.t" , primaryKey { columnNames = [ n ] } , columns = [ { name = n , type = int } , { name = d , type = date , defaultValue = "2031-05-06" } ] } }
 LocalFile { plugin_output = b , path = in , file_format_type = csv , read_columns = [ n , d ] , schema { fields { n = int , d = date } } } }
transform { Copy { plugin_input = [ a , b ] , plugin_output = c , fields { m = n } }
 Split { plugin_input = c , plugin_output = e , split_field = m , separator = x , output_fields = [ p , q ] }
 FieldRename { plugin_input = e , plugin_output = f , specific = [ { field_name = p , target_name = r } ] , replacements_with_regex = [ { replace_from = q , replace_to = s } ] }
 Replace { plugin_input = f , plugin_output = g , replace_field = r , pattern = x , replacement = y , is_regex = true }
 Sql { plugin_input = g , plugin_output = h , query = """select n , r || s t from dual where n > 1""" }
 FieldMapper { plugin_input = h , plugin_output = i , field_mapper { n = n , t = u } } }
sink { LocalFile { plugin_input = i , path = "${table_name}" , partition_by = [ u ] , batch_size = 5 }
 Jdbc { plugin_input = i , url = ${url} , table = t , primary_keys = [ "${primary_key}" ] , properties { a = b } }
 Assert { plugin_input = i , rules { row_rules = [ { rule_type = MIN_ROW , rule_value = 1 } ] , field_rules = [ { field_name = n , field_type = int , field_value = [ { rule_type = MIN , rule_value = 1 } ] } ] } } }"#;
    assert_eq!(codes(unit), [""; 0]);
    let (words, mut rng) = (Vec::from_iter(unit.split(' ')), fastrand::Rng::with_seed(1));
    let others = [
        "",
        "null",
        "\"\"",
        "[]",
        "{}",
        "[null]",
        "[[]]",
        "[{}]",
        "-1",
        "${x}",
        "${?x}",
        "\"${field_names}\"",
        "\"${schema_name}\"",
    ];
    for _ in 0..1500 {
        let mut damaged = words.clone();
        damaged[rng.usize(..words.len())] = if rng.u8(..4) == 0 {
            words[rng.usize(..words.len())]
        } else {
            others[rng.usize(..others.len())]
        };
        let text = damaged.join(" ");
        assert!(std::panic::catch_unwind(|| codes(&text)).is_ok(), "{text}");
    }
}
