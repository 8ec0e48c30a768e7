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

#[test]
fn a_match_with_no_wildcard_must_cover_its_subject() {
    check_cxl(
        r#"
        let size = if qty > 9 then "big" else if qty > 1 then "small"
        emit a = match size { "big" => 1 }
        #        ^^^^^ E200 `"small"`, `null`
        emit b = match name { "a" => 1 }
        #        ^^^^^ E200 no `_` arm
        emit c = if size is null or size == "big" then 0 else match size { "small" => 1 }
        emit d = match qty > 0 { true => 1, false => 2 }"#,
    );
}

#[test]
fn in_needs_an_array_of_comparable_elements() {
    check_cxl(
        r#"
        emit a = qty in [1, "2"]
        #        ^^^^^^^^^^^^^^ E200 cannot compare
        emit b = "a" in name
        #               ^^^^ E200 name.contains("a")
        emit c = tags.contains(name)
        #             ^^^^^^^^ E200 name in tags
        emit d = price * 0.1234567890123456789012345678901234567890
        #                ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ E200 more digits"#,
    );
}

#[test]
fn a_function_of_another_language_is_translated() {
    check_cxl(
        r#"
        emit a = NVL(qty, 0) + 1
        #        ^^^ E203 `(qty ?? 0)`
        emit b = substr(name + "!", 1, 2)
        #        ^^^^^^ E203 `(name + "!").substring(1, 2)`"#,
    );
}
