use super::check_cxl;

#[test]
fn a_sound_program_has_no_diagnostic() {
    check_cxl(
        r#"
        let total = price * qty
        filter total > 0 and name.starts_with("a")
        emit size = match { qty > 9 => "bulk", _ => "single" }
        emit due = day.add_days(30)
        emit upper = tags.map(it => it.upper())"#,
    );
}

#[test]
fn each_statement_reports_its_own_syntax_error() {
    check_cxl(
        r#"
        emit a = qty > 1 && qty < 5
        #                ^^ E202 and
        emit b = 2
        emit c = 1 < qty < 5
        #                ^ E202"#,
    );
}

#[test]
fn unknown_names_come_with_the_nearest() {
    check_cxl(
        r#"
        emit a = "é" + nmae
        #              ^^^^ E203 `name`
        emit b = qty + prise
        #              ^^^^^ E203 `price`"#,
    );
}

#[test]
fn names_are_reported_before_types() {
    check_cxl(
        r#"
        emit a = qty + name
        emit b = nmae
        #        ^^^^ E203"#,
    );
}

#[test]
fn a_type_error_shows_what_to_write() {
    check_cxl(
        r#"
        emit a = price * qty.sqrt()
        #        ^^^^^^^^^^^^^^^^^^ E200 `decimal`
        emit b = name.uper()
        #             ^^^^ E200 `upper`
        filter qty
        #      ^^^ E200"#,
    );
}

#[test]
fn a_mistake_silences_what_follows_from_it() {
    check_cxl(
        r#"
        let wrong = day + qty
        #           ^^^^^^^^^ E200
        emit a = wrong * 2
        emit b = wrong.upper()"#,
    );
}
