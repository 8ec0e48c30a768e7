//! SeaTunnel jobs, beyond the cases: variables, SQL, generated rows, files and rules.

use crate::databases::ends;
use crate::job::{Job, Outcome};

const STOCK: &str = r#"FakeSource {
  schema { table = "dw.stock", fields { sku = string, qty = int, price = "decimal(8, 2)", kg = double, day = date, box = { w = int, tags = "map<string, double>" } } }
  rows = [{ fields = ["a/b", 7, 1.5, 0.5, "2031-05-06", { w = 4, tags { k = 2 } }] }, { fields = [null, null, null, null, null, null] }]
}"#;

fn run(job: &Job, text: &str, args: &[&str]) -> Outcome {
    job.write("job.conf", text);
    Outcome::of(job.command(&[&["run", "job.conf"], args].concat()).env("STOCK_SITE", "north"))
}

/// What a Console printed, row after row.
fn printed(outcome: Outcome) -> String {
    ends(outcome, 0, &[])
        .stdout
        .lines()
        .map(|line| line.split_once("INSERT : ").unwrap().1)
        .collect::<Vec<_>>()
        .join(" / ")
}

fn transformed(plugin: &str) -> Outcome {
    run(&Job::new(), &format!("source {{ {STOCK} }}\ntransform {{ {plugin} }}\nsink {{ Console {{}} }}"), &[])
}

fn select(query: &str) -> Outcome {
    transformed(&format!("Sql {{ query = \"\"\"{query} \"\"\" }}"))
}

#[test]
fn sql_follows_its_rules_for_numbers_and_nulls() {
    for (items, expected) in [
        (
            "qty / 2, -qty % 4, qty / 2.0, price * 1.1, price * kg, 1e2, -9223372036854775808",
            "3, -3, 3.5, 1.650, 0.750, 100.0, -9223372036854775808 / , , , , , 100.0, -9223372036854775808",
        ),
        (
            "qty = qty, qty <> 1, qty <> qty, qty < 9, not qty < 9, qty = null",
            "true, true, false, true, false, false / false, true, false, false, true, false",
        ),
        (
            "qty in (1, 7.0), qty not in (1, null), qty between 7 and 8, qty not between 1 and 2, qty not between null and 2",
            "true, true, true, true, false / false, false, false, false, false",
        ),
        (
            "sku like 'a_%', sku not like '%/', 'a%' like 'a!%' escape '!', regexp_like(sku, '(?<=/)b')",
            "true, true, true, true / false, false, true, ",
        ),
        (
            "price = 1.5, price > kg, day > '2031-01-01', sku is not null and (qty > 9 or kg < 1)",
            "true, true, true, true / false, false, false, false",
        ),
        (
            "sku || 1 + qty || kg, concat(price, day), to_char(box), length(upper(trim(' é '))), abs(-kg)",
            "a/b80.5, 1.502031-05-06, [4, {\"k\":2.0}], 1, 0.5 / , , , 1, ",
        ),
        (
            "coalesce(qty, 0.5), ifnull(price, 0), nullif(qty, 7), case qty when 7 then 1 else kg end, pi()",
            "7.0, 1.50, , 1.0, 3.141592653589793 / 0.5, 0, , , 3.141592653589793",
        ),
        (
            "box.w + 1, box.tags.k, box.tags.absent, stock.`qty`, regexp_replace(sku, '(.)/(.)', '$2$1')",
            "5, 2.0, , 7, ba / , , , , ",
        ),
        (
            "cast(kg * 5 as int), cast(qty as decimal(5, 1)), cast('1' as boolean), cast(day as timestamp), cast(price as varchar)",
            "2, 7.0, true, 2031-05-06T00:00, 1.50 / , , true, , ",
        ),
    ] {
        assert_eq!(printed(select(&format!("select {items} from stock"))), expected, "{items}");
    }
    assert_eq!(
        printed(select(&format!("select qty{} from dual where qty > 0", " + 1".repeat(3000)))),
        "3007"
    );
    assert_eq!(printed(select("select 1 / (qty - 7) from dual where qty <> 7 and qty is not null")), "");
}

#[test]
fn sql_compares_numbers_by_exact_value() {
    let source = r#"FakeSource {
      schema { fields { i = bigint, f = double, d = "decimal(20, 0)" } }
      rows = [{ fields = [9007199254740993, 9007199254740992.0, 9007199254740993] }, { fields = [3, 3.0, 3] }, { fields = [3, null, 3] }]
    }"#;
    let items = "i = f, f < i, i <> f, d > f, i in (f, 1), f between i and i, case i when f then 1 else 0 end, i > 9007199254740992.0, f = 9007199254740993";
    let text = format!(
        "source {{ {source} }}, transform {{ Sql {{ query = \"select {items} from dual\" }} }}, sink {{ Console {{}} }}"
    );
    assert_eq!(
        printed(run(&Job::new(), &text, &[])),
        "false, true, true, true, false, false, 0, true, false / true, false, false, false, true, true, 1, false, false / false, false, true, false, false, false, 0, false, false"
    );
}

#[test]
fn a_value_that_would_not_read_back_fails_the_sink() {
    for (ty, value, options, cause) in [
        ("string", r#""a\rb""#, "file_format_type = text", Some("row_delimiter")),
        ("string", r#""a\nb""#, r#"file_format_type = text, row_delimiter = ";""#, None),
        ("string", r#""a|""#, r#"file_format_type = text, field_delimiter = "||""#, Some("field_delimiter")),
        ("string", r#""a|b\"""#, r#"file_format_type = text, field_delimiter = "||""#, None),
        ("date", "2031-05-06", r#"file_format_type = text, field_delimiter = "-""#, Some("field_delimiter")),
        (r#""array<string>""#, r#"["a\u0001"]"#, "file_format_type = text", Some("field_delimiter")),
        (r#""array<string>""#, r#"["a\u0002b"]"#, "file_format_type = csv", Some("U+0002")),
        (r#""map<string, int>""#, r#"{ "a\u0003" = 1 }"#, "file_format_type = text", Some("U+0003")),
    ] {
        let source = format!(
            "FakeSource {{ schema {{ fields {{ own = {ty}, n = int }} }}, rows = [{{ fields = [{value}, 1] }}] }}"
        );
        let outcome = run(
            &Job::new(),
            &format!("source {{ {source} }}, sink {{ LocalFile {{ path = out, {options} }} }}"),
            &[],
        );
        match cause {
            Some(cause) => ends(outcome, 4, &["`own`", cause]),
            None => ends(outcome, 0, &[]),
        };
    }
}

/// Prints `in/data`, which holds `content`, as the columns `order_id` and `currency`.
fn read(options: &str, content: &str) -> Outcome {
    let (job, schema) = (Job::new(), "schema { fields { order_id = int, currency = string } }");
    job.write("in/data", content);
    run(
        &job,
        &format!("source {{ LocalFile {{ path = in, {schema}, {options} }} }}, sink {{ Console {{}} }}"),
        &[],
    )
}

#[test]
fn with_no_schema_every_line_is_a_row() {
    let job = Job::new();
    job.write("in.csv", "a,\"b\r\n\r\n \n\nc");
    let text = "source { LocalFile { path = in.csv, file_format_type = csv } }, sink { Console {} }";
    assert_eq!(printed(run(&job, text, &[])), "a,\"b /  /   /  / c");
}

#[test]
fn a_file_with_two_readings_fails() {
    let (csv, header) = ("file_format_type = csv", "file_format_type = csv, csv_use_header_line = true");
    let (long, json) =
        ("file_format_type = csv, delimiter = \"|§\"", "file_format_type = json, skip_header_row_number = 1");
    let skipping = "file_format_type = text, skip_header_row_number = 2";
    for (options, content, expected) in [
        (csv, "1\n2,EUR", "1,  / 2, EUR"),
        (header, "note,order_id\nx,1", "1, "),
        (header, "Currency,Order ID\nEUR,1", "1, EUR"),
        (csv, ",\n\n3,\" \"\r\n", ",  / 3,  "),
        (long, "1|§\"a|§b\"\n2|§|\n|§\n", "1, a|§b / 2, | / , "),
        (
            json,
            "title\r\n{\"order_id\":\"1\",\"currency\":[1.10, {}]}\r{\"currency\":true}",
            "1, [1.10, {}] / , true",
        ),
        (skipping, "a\nb\n", ""),
        (skipping, "", ""),
    ] {
        assert_eq!(printed(read(options, content)), expected, "{content}");
    }
    for (options, content, cause) in [
        (csv, "1,EUR\n2,EUR,", "3 cells"),
        (header, "order_id\n1,EUR", "2 cells"),
        (header, "order_id,curency\n1,EUR", "call the column `curency`"),
        (header, "a,b\n1,EUR", "field_delimiter"),
        (csv, "sep=;\n1;EUR", "order_id"),
        (csv, "1,EUR\n2147483648,EUR", "32 bits"),
        (json, "\n{\"x\":{\"k\":1,\"k\":2}}", "twice"),
        (skipping, "a\n", "skip_header_row_number"),
        ("file_format_type = csv, filename_extension = csv", "1,EUR", "filename_extension"),
    ] {
        ends(read(options, content), 4, &[cause]);
    }
}

#[test]
fn a_column_may_have_the_name_of_a_keyword() {
    let names = ["user", "date", "value", "key", "position", "left", "order", "interval", "time", "level"];
    let source = format!(
        "FakeSource {{ row.num = 1, int.template = [7], schema {{ fields {{ {} = int }} }} }}",
        names.join(" = int, ")
    );
    let query = format!("select {} from dual where user > 1", names.join(", "));
    let outcome = run(
        &Job::new(),
        &format!(
            "source {{ {source} }}, transform {{ Sql {{ query = \"{query}\" }} }}, sink {{ Console {{}} }}"
        ),
        &[],
    );
    assert_eq!(printed(outcome), ["7"; 10].join(", "));
}

#[test]
fn sql_fails_the_run_rather_than_give_a_wrong_number() {
    for item in [
        "qty / 0",
        "kg / 0",
        "kg % 0",
        "price / 0",
        "qty * 9223372036854775807",
        "qty * 1e308",
        "cast(sku as int)",
        "cast(qty * 1e9 as int)",
        "cast(qty as decimal(1, 1))",
    ] {
        ends(select(&format!("select {item} from dual")), 3, &["job.conf:5"]);
    }
}

#[test]
fn transforms_overwrite_in_place() {
    assert!(printed(transformed("Copy { fields { sku = qty, qty = sku } }")).starts_with("7, a/b, 1.50"));
    assert!(
        printed(transformed("Split { split_field = day, separator = \"-0\", output_fields = \"qty, sku\" }"))
            .starts_with("5-06, 2031, 1.50")
    );
    assert!(
        printed(transformed("Replace { replace_field = kg, pattern = \".\", replacement = \"${1}$1\" }"))
            .starts_with("a/b, 7, 1.50, 0${1}$15")
    );
}

#[test]
fn variables_come_from_the_flag_the_file_and_the_environment() {
    let given = ["-i", "flag=a, b=${STOCK_SITE}", "--variable", "list=[1, 2]"];
    for (keys, value, expected) in [
        ("flag = file", "${flag}", "a, b=${STOCK_SITE}"),
        ("STOCK_SITE = file", "${STOCK_SITE} \"${STOCK_SITE}\"", "file north"),
        ("a { b.c = x }, a { d = ${a.b.c}y }", "${a.d}", "xy"),
        ("a = x, a = ${a}y, a = ${?STOCK_UNSET}", "${a}", "xy"),
        ("a = x, a = ${?STOCK_SITE}", "${a}${?STOCK_UNSET}", "north"),
        ("", "\"${STOCK_UNSET:a:b}${STOCK_UNSET:}${list}\"", "a:b[1, 2]"),
    ] {
        let text = format!(
            "{keys}\nsource {{ FakeSource {{ schema {{ fields {{ a = string }} }}, rows += {{ fields = [{value}] }} }} }}\nsink {{ Console {{}} }}"
        );
        assert_eq!(printed(run(&Job::new(), &text, &given)), expected, "{keys}");
    }
}

#[test]
fn paths_and_connections_are_filled_in_when_the_plan_runs() {
    let job = Job::new();
    let sink = "LocalFile { path = ${root}\"/${table_name}/${day}\", sink_columns = [\"${field_names}\"] }";
    job.write(
        "sub/job.conf",
        format!("root = out, root = ${{?STOCK_ROOT}}\nsource {{ {STOCK} }}\nsink {{ {sink} }}"),
    );
    ends(
        Outcome::of(
            job.command(&["compile", "sub/job.conf", "-o", "plan.bin", "-i", "day=mon"])
                .env("STOCK_ROOT", "early-4711"),
        ),
        0,
        &[],
    );
    assert!(!String::from_utf8_lossy(&job.files()["plan.bin"]).contains("4711"));
    ends(job.run(&["exec", "plan.bin"]), 0, &[]);
    ends(Outcome::of(job.command(&["exec", "plan.bin"]).env("STOCK_ROOT", job.path("../late"))), 0, &[]);
    assert!(job.path("out/stock/mon/T_0.csv").exists() && job.path("../late/stock/mon/T_0.csv").exists());
}

#[test]
fn generated_rows_are_the_same_at_any_block_size_and_read_back_from_each_format() {
    let schema = r#"schema { fields { a = tinyint, b = float, c = "decimal(38, 30)", d = timestamp, e = time, f = bytes, g = "array<{ x = date, y: map<int, boolean> }>", h = "null" } }"#;
    let source = format!("source {{ FakeSource {{ row {{ num = 300 }}, {schema} }} }}");
    let expected = printed(run(&Job::new(), &format!("{source}\nsink {{ Console {{}} }}"), &[]));
    for format in ["csv", "text", "json"] {
        let job = Job::new();
        job.write("job.conf", format!("{source}\nsink {{ LocalFile {{ path = out, file_format_type = {format}, batch_size = 64 }} }}"));
        ends(Outcome::of(job.command(&["run", "job.conf"]).env("CLINKER_BLOCK_BYTES", "5000")), 0, &[]);
        assert_eq!(job.files().len(), 6);
        let read = format!(
            "source {{ LocalFile {{ path = out, file_format_type = {format}, {schema} }} }}\nsink {{ Console {{}} }}"
        );
        assert_eq!(printed(run(&job, &read, &[])), expected, "{format}");
    }
}

#[test]
fn a_folder_is_partitioned_named_and_emptied_only_on_success() {
    let job = Job::new();
    let write = |options: &str| {
        run(
            &job,
            &format!("source {{ {STOCK} }}\nsink {{ LocalFile {{ sink_columns = [qty, sku], {options} }} }}"),
            &[],
        )
    };
    let names = || job.files().into_keys().filter(|name| name != "job.conf").collect::<Vec<_>>();
    ends(write("path = out, schema_save_mode = error_when_schema_not_exist"), 4, &["out"]);
    ends(
        write(
            "path = out, partition_by = sku, file_name_expression = \"${table_name}-${transactionId}\", filename_extension = dat",
        ),
        0,
        &[],
    );
    assert_eq!(names(), ["out/sku=/stock-T_0.dat", "out/sku=a%2Fb/stock-T_0.dat"]);
    ends(write("path = out, data_save_mode = ERROR_WHEN_DATA_EXISTS"), 4, &["stock-T_0.dat"]);
    ends(write("path = \".\", data_save_mode = DROP_DATA"), 1, &["job.conf"]);
    ends(
        write(
            "path = out, schema_save_mode = RECREATE_SCHEMA, single_file_mode = true, field_delimiter = \"||\", row_delimiter = \";\"",
        ),
        0,
        &[],
    );
    ends(write("path = out, single_file_mode = true"), 4, &["T.csv"]);
    assert_eq!((names(), &job.files()["out/T.csv"][..]), (vec!["out/T.csv".to_owned()], &b"7||a/b;||"[..]));
}

#[test]
fn each_rule_of_assert_holds_or_names_its_row() {
    for (column, rule, broken_in) in [
        ("qty", "field_value = [{ rule_type = NOT_NULL }]", Some(2)),
        ("qty", "field_value = [{ rule_type = NULL }]", Some(1)),
        ("qty", "field_type = \"null\"", Some(1)),
        ("qty", "field_type = bigint, field_value = [{ rule_type = MIN, rule_value = 6.5 }]", Some(2)),
        ("price", "field_value = [{ rule_type = max, rule_value = 1.49 }]", Some(1)),
        ("sku", "field_value = [{ rule_type = MAX_LENGTH, rule_value = 3, equals_to = \"a/b\" }]", None),
        ("price", "field_value = [{ rule_type = MIN_LENGTH, rule_value = 4 }]", Some(2)),
        ("box", "field_value = [{ equals_to = [4, { k = 2 }] }]", None),
        ("day", "field_value = [{ equals_to = \"2031-05-07\" }]", Some(1)),
    ] {
        let outcome = run(
            &Job::new(),
            &format!(
                "source {{ {STOCK} }}\nsink {{ Assert {{ rules {{ field_rules = [{{ field_name = {column}, {rule} }}] }} }} }}"
            ),
            &[],
        );
        match broken_in {
            Some(row) => ends(outcome, 3, &[column, &format!("row {row}")]),
            None => ends(outcome, 0, &[]),
        };
    }
}

#[test]
fn old_names_are_fixed_and_a_folder_is_searched_for_jobs() {
    let job = Job::new();
    let text = "source { FakeSource { result_table_name = a, schema { fields { b = int } } } } # old\nsink { Console { source_table_name = a }, Console { \"source_table_name\" = a } }";
    job.write("job.conf", text)
        .write("other.conf", "listen 80;")
        .write("package.json", r#"{ "source": "a.js", "env": {} }"#);
    assert_eq!(ends(job.run(&["check", "."]), 0, &[]).stderr.matches("[W801]").count(), 2);
    ends(job.run(&["check", "--fix", "--deny-warnings", "."]), 0, &["fixed"]);
    assert_eq!(
        job.files()["job.conf"],
        text.replace("result_table_name", "plugin_output")
            .replace("source_table_name", "plugin_input")
            .into_bytes()
    );
}
