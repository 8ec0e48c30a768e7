use clinker_plan::source::{ReadFormat, Source, XmlOptions};

use crate::testing::{self, check, split};

fn xml(path: &str, columns: &str) -> Source {
    let record_path = path.split_terminator('/').map(Into::into).collect();
    let options =
        XmlOptions { record_path, at_any_depth: false, attribute_prefix: "@".into(), strip_namespaces: true };
    testing::source(ReadFormat::Xml(options), columns)
}

#[test]
#[rustfmt::skip]
fn records_are_exactly_at_the_path() {
    let input = "<?xml version='1.0'?><!DOCTYPE f [<!ENTITY x '>'><!-- ] ' -->]>\n<f><b id='0'/><d><b id='1'/>\
        <!-- <b> --><x><b/></x></d><m:d>é<m:b id='>'></m:b ></m:d></f>\n";
    check(&xml("f/d/b", ""), input, &["@id=1", "@id='>'"]);
    check(&xml("g/d", ""), input, &["!stop line 2: `record_path` is `g/d`, which matches nothing"]);
    check(&xml("F/D/B", ""), input, &["@id=1", "@id='>'"]);
    check(&xml("", ""), "<r>one<a>1</a> two </r>", &["#text='one two' a=1"]);
    check(&xml("", ""), " \n", &[]);
}

#[test]
#[rustfmt::skip]
fn fields() {
    let input = "<r id='' x:lang='fi' t='a\tb&#9;'><fee cur='EUR'> 5.50 </fee><p><z>0470</z></p><s/><n> </n><gone/>\
        <c> <![CDATA[ <]]>&amp;&#x20; </c><only k='true'/><l>a\r\nb</l></r>";
    check(&xml("", "s:string n:string? @lang:string fee:any"), input, &[
        r"s='' n=null @lang='fi' fee='5.50' @id=null @t='a b\t' fee.@cur='EUR' p.z='0470' c=' <& ' only.@k=true l='a\nb'",
    ]);
    let repeated = "<r><t>1</t><t/><c n='a'/><t>3</t><c n='b'/></r>";
    check(&xml("", "t:int?* c.@n:string* u:int*"), repeated, &["t=[1,null,3] c.@n=['a','b'] u=null"]);
    check(&xml("", "t:int* c.@n:string*"), repeated, &["!t line 1: t=['1',null,'3'] c.@n=['a','b']"]);
    check(&xml("", ""), repeated, &["!stop line 1: the record has more than one field called `t`"]);
}

#[test]
#[rustfmt::skip]
fn splitting_to_rows() {
    let source = Source { split_to_rows: vec![split("c.h", true, Some("n")), split("t", false, None)], ..xml("f/r", "") };
    check(&source, "<f><r><t>x</t><c><h k='1'><id>7</id></h><h>Bo</h><h/></c><id>1</id><t>y</t></r><r><id>2</id></r></f>", &[
        "t='x' @k=1 id=7 n=1", "@k=1 id=7 n=1 t='y'", "t='x' h='Bo' n=2 id=1", "h='Bo' n=2 id=1 t='y'",
        "t='x' n=3 id=1", "n=3 id=1 t='y'", "id=2",
    ]);
}

#[test]
fn ill_formed_documents_stop() {
    let after_a_record = [
        ("<r><a></b></r></f>", "ill-formed XML: `</b>` comes where `<a>` is open"),
        ("<r><a></r></f>", "ill-formed XML: `</r>` comes where `<a>` is open"),
        ("<x></y></f>", "ill-formed XML: `</y>`"),
        ("<r><a>1", "the XML is truncated: it ends with `<a>` open"),
        ("", "the XML is truncated: it ends with `<f>` open"),
        ("<r>&nbsp;</r></f>", "ill-formed XML: `&nbsp;`"),
        ("<x>a & b</x></f>", "ill-formed XML: `&` starts no reference"),
        ("<r>&#0;</r></f>", "ill-formed XML: `&#0;`"),
        ("<r a=1/></f>", "ill-formed XML: an attribute"),
        ("<x a='1' a='2'/></f>", "ill-formed XML: `<x>` has the attribute `a` twice"),
        ("<r>1 < 2</r></f>", "ill-formed XML: `<` starts no element"),
        ("<></f>", "ill-formed XML: `<` starts no element"),
        ("</f><f/>", "ill-formed XML: a second element"),
        ("</f>x", "ill-formed XML: there is text outside"),
        ("</f><!--", "ill-formed XML: the file ends inside"),
    ];
    for (rest, cause) in after_a_record {
        check(
            &xml("f/r", ""),
            format!("<f><r n='1'/>\n{rest}"),
            &["@n=1", &format!("!stop line 2: {cause}")],
        );
    }
}

#[test]
fn limits_and_encodings() {
    let nested = |depth: usize| "<a>".repeat(depth) + &"</a>".repeat(depth);
    for path in ["", "a/a", "b"] {
        assert!(!testing::read(&xml(path, ""), nested(128).as_bytes(), [64])[0].contains("limit of 128"));
        assert!(testing::read(&xml(path, ""), nested(129).as_bytes(), [64])[0].contains("limit of 128"));
    }
    let mut small = xml("f/r", "");
    small.text.max_record_bytes = 10;
    let input = "<f><!-- longer than a record --><r n='1'/>\n<r>éééééééééééé</r></f>";
    check(&small, input, &["@n=1", "!stop line 2: the record that starts here is longer"]);
    check(&xml("", ""), b"<?xml version='1.0' encoding='ISO-8859-1'?><r>\x80</r>", &["#text='€'"]);
    check(&xml("f/r", ""), b"<f><r>1</r>\n<r>\x80</r></f>", &["#text=1", "!stop line 2: these bytes"]);
}
