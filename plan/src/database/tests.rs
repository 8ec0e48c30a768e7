use super::{Address, Engine, TableName, quoting, sql, without_secrets};
use crate::Deferred;
use crate::deferred::Piece;

#[test]
fn urls_are_taken_apart_and_shown_without_their_login() {
    for (url, shown) in [
        ("dw.db", "dw.db"),
        ("sqlite:day=1/a:1", "day=1/a:1"),
        (r"C:\dw.db", r"C:\dw.db"),
        ("jdbc:sqlite:a/dw.db?journal_mode=WAL", "a/dw.db"),
        ("postgresql://etl:p%40ss@db/dw?sslmode=require", "postgres://db:5432/dw"),
        ("JDBC:MariaDB://[::1]:3307/d%20w", "mysql://[::1]:3307/d w"),
        ("mysql://[::1]", "mysql://[::1]:3306/"),
    ] {
        assert_eq!(Address::parse(url).unwrap().to_string(), shown);
    }
    let Ok(Address::Server(server)) = Address::parse("postgres://etl:p%40s@s@db/dw?SSLMode=a&sslmode=b")
    else {
        panic!("it is a server's")
    };
    assert_eq!((server.password.as_deref(), server.parameters.get(&["sslmode"])), (Some("p@s@s"), Some("b")));
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    for (url, cause) in [
        ("jdbc:oracle:thin:etl/4711@db", "`oracle`"),
        ("postgres://etl:4711/x@db/dw", "%2F"),
        ("postgres://etl:4711?x@db/dw", "%3F"),
        ("mysql:db", "`//`"),
        ("host=db pwd=4711", "connection string"),
        ("db4711:5432", "connection string"),
        ("db.example.com:4711/dw", "connection string"),
        ("//[::1]:4711/dw", "connection string"),
        ("etl4711:x@db/dw", "connection string"),
        ("postgres://db/dw?password=a&4711", "%26"),
        ("sqlite::memory:", "memory"),
    ] {
        let error = Address::parse(url).err().unwrap();
        assert!(error.contains(cause) && !error.contains("4711"), "{url}: {error}");
    }
}

#[test]
fn passwords_are_masked_in_place() {
    for (text, shown) in [
        ("url: mysql://etl:a@b@db/dw", "url: mysql://etl:***@db/dw"),
        ("\"mysql://db/dw?password=é&x=1\"", "\"mysql://db/dw?password=**&x=1\""),
        ("url: \"Server=a;Pwd=b\"", "url: \"**************\""),
        ("{ password: a b, user: c }", "{ password: ***, user: c }"),
        ("  password: a,b}\n  user: c", "  password: ****\n  user: c"),
        ("password:\n  abc\nuser: c", "password:\n  ***\nuser: c"),
        ("{ password = \"a,\\\"\" }", "{ password = ****** }"),
        (r#"{ password = """a"b""" }"#, "{ password = ********* }"),
        (r#"{ "fs.s3a.secret.key" = "a" }"#, r#"{ "fs.s3a.secret.key" = *** }"#),
        ("{ kind: rest, body: \"pw=é\", a: b }", "{ kind: rest, body: *******, a: b }"),
        ("kind: rest\nbody: |\n  a b\n  c\nd: e", "kind: rest\nbody: |\n  ***\n  *\nd: e"),
        ("mapping: { body: text }", "mapping: { body: text }"),
        ("{ sas_token: a, secret: true }", "{ sas_token: *, secret: true }"),
        ("emit token = id + 1\nemit password = 'a'", "emit token = id + 1\nemit password = ***"),
        ("{ password: ${A:-b} }", "{ password: ******* }"),
        ("{ password: ${A}, url: \"mysql://u:${B}@h\" }", "{ password: ${A}, url: \"mysql://u:${B}@h\" }"),
    ] {
        assert_eq!(without_secrets(text), shown);
    }
}

#[test]
fn a_table_name_splits_at_dots_outside_quotes() {
    let parts = |text| TableName::parse(text).map(|name| name.parts().join("|"));
    assert_eq!(parts("dw.\"a.b\"").unwrap(), "dw|a.b");
    assert_eq!(parts("\"a\"; b").unwrap(), "\"a\"; b");
    assert!(parts("a..b").is_err() && parts("a.b.c.d").is_err());
}

#[test]
fn statements_end_only_at_bare_semicolons() {
    for (engine, text, expected) in [
        (Engine::Sqlite, "a ';' [;]; -- ;\n; b /* ; */", &["a ';' [;]", "b"][..]),
        (Engine::Sqlite, "create trigger t begin a; b; end; c", &["create trigger t begin a; b; end", "c"]),
        (Engine::Postgres, "do $x$ a; $$ $x$; e'\\';' /* /* */ ; */", &["do $x$ a; $$ $x$", "e'\\';'"]),
        (Engine::MySql, "a '\\';' `;` # ;\n; 1--1; '\\", &["a '\\';' `;`", "1--1", "'\\"]),
        (
            Engine::MySql,
            "create x begin if a then b; end if; end; c",
            &["create x begin if a then b; end if; end", "c"],
        ),
    ] {
        let found: Vec<_> = sql::statements(text, engine).iter().map(sql::Statement::text).collect();
        assert_eq!(found, expected);
    }
}

#[test]
fn marks_bind_by_position_or_by_name() {
    let bind = |text, engine| {
        sql::bind(text, &["a".into(), "é".into()], engine).map(|bound| (bound.sql, bound.columns))
    };
    assert_eq!(bind("f(?, '?', ?);", Engine::Sqlite), Ok(("f(?, '?', ?)".into(), vec![0, 1])));
    assert_eq!(
        bind("f(:é::int,x[1:a] ??:a,:é)", Engine::Postgres),
        Ok(("f( $1 ::int,x[1:a] ? $2 , $3 )".into(), vec![1, 0, 1]))
    );
    for (text, cause) in
        [("f(?)", "1 `?`"), ("f(?, :a)", "both"), ("f(:b)", "`:b`"), ("f(?); g(?)", "holds 2")]
    {
        assert!(bind(text, Engine::MySql).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn the_manual_lists_every_hint() {
    let page = include_str!("../../../docs/databases.md");
    for hint in Engine::ALL.iter().flat_map(|engine| engine.hints()) {
        assert!(page.contains(&format!("`{hint}`")), "{hint}");
    }
}

#[test]
fn a_value_is_escaped_for_the_quotes_around_it() {
    use Engine::{MySql, Postgres, Sqlite};
    let fill = |engine, text: &str, value: &str| {
        let (before, after) = text.split_once('§').unwrap();
        let pieces = [Piece::Text(before.into()), Piece::Value(value.into()), Piece::Text(after.into())];
        quoting::fill(&Deferred(pieces.into()), engine, engine == MySql)
    };
    for (engine, text, value, expected) in [
        (Sqlite, "a = '%§'", r#"'"\"#, r#"a = '%''"\'"#),
        (Sqlite, "a = 'it''s' and §", "b = 'c'", "a = 'it''s' and b = 'c'"),
        (Sqlite, "-- it's\n\"§\"", "'\"", "-- it's\n\"'\"\"\""),
        (Sqlite, "a -- §", "b\nc", "a -- b c"),
        (Sqlite, "/* § */", "*/", "/*    */"),
        (MySql, r"'\'§'", r"'\", r"'\'''\\'"),
        (MySql, r"'C:\§'", "'", r"'C:\\'''"),
        (MySql, "`§`", r"`\", r"```\`"),
        (Postgres, "'§'", r"'\", r"'''\'"),
        (Postgres, "E'a''§'", r"'\", r"E'a''''\\'"),
        (Postgres, "U&'§'", r"\", r"U&'\\'"),
        (Postgres, "a = $q$'§$q$", "'", "a = $q$''$q$"),
        (Postgres, "do $q$ perform '§' $q$", "'", "do $q$ perform '''' $q$"),
    ] {
        assert_eq!(fill(engine, text, value).as_deref(), Ok(expected), "{text}");
    }
    for (engine, text, value) in [
        (Sqlite, "[§]", "]"),
        (Sqlite, "'§'", "\0"),
        (Postgres, "$q$§$q$", "$q$"),
        (Postgres, "$q$§$q$", "$q"),
    ] {
        assert!(fill(engine, text, value).is_err(), "{text}");
    }
}
