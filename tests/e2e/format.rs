//! `clinker fmt` changes nothing twice, and keeps every token, comment and other byte.

use std::sync::Arc;

use clinker_compiler::diagnostic::SourceText;
use clinker_compiler::project;
use fastrand::Rng;
use regex::Regex;

use crate::job::{Job, check_all};

fn formatted(name: &str, text: &str) -> Option<String> {
    project::format(&Arc::new(SourceText::new(name.into(), text.to_owned()))).ok()
}

/// What formatting may not change: all but white space and the kind of quotes.
fn essence(text: &str) -> String {
    text.replace('\'', "\"").split_whitespace().collect()
}

/// The nodes of the plan, without their positions. `None` if it does not compile alone.
fn nodes(pipeline: &str) -> Option<String> {
    let job = Job::new();
    let path = job.write("p.yaml", pipeline).path("p.yaml");
    let compiled =
        clinker::compile(&path, clinker::CompileOptions::new(&path, None), Default::default()).ok()?;
    let nodes = format!("{:?}", compiled.program?.plan.nodes);
    Some(Regex::new(r"(offset|line): \d+").unwrap().replace_all(&nodes, "").into_owned())
}

#[test]
fn the_files_of_all_cases_keep_their_meaning_and_settle_at_once() {
    let mut changed = 0;
    for (name, text) in crate::cases::text_files() {
        let Some(once) = formatted(&name, &text).filter(|once| *once != text) else { continue };
        changed += 1;
        assert_eq!(essence(&once), essence(&text), "{name}");
        assert_eq!(formatted(&name, &once).as_ref(), Some(&once), "{name}");
        assert_eq!(nodes(&once), nodes(&text), "{once}");
    }
    assert!(changed > 10);
}

/// A space stands where a line may break, and `~` where only spaces may go.
const STATEMENTS: [&str; 8] = [
    "filter~n >~-~1 and~not~(~n ==~2 )",
    "emit a =~[ n , -~n , ( n -~1 ) *~2 , ]~[ 0 ]",
    "emit b =~{ k :~'x' , 'y~z' :~n . abs~(~) }",
    "emit c =~match~n~{ 1 |~2 =>~'low' , -~1 =>~'say~\"hi\"' , _ =>~n . to_string~(~) }",
    "emit d =~if~n >~1 then~[ x *~2 for~x in~[ n ] if~x >~0 ] else~[~]",
    "let e =~[ n ] . map~( it =>~it %~2 ) . length~(~) ??~0",
    "emit f =~#2031-04-01# . year~(~) +~1_000",
    "trace~info~'n~is~' +~n . to_string~(~)",
];

fn program(rng: &mut Rng) -> String {
    let mut text = String::new();
    for statement in rng.choose_multiple(STATEMENTS, 4) {
        for (at, character) in statement.char_indices() {
            text += match character {
                '~' if statement[..at].matches('\'').count() % 2 == 1 => " ",
                '~' => rng.choice([" ", "   "]).unwrap(),
                ' ' => {
                    rng.choice([" ", " ", "  ", "\n", "\n\n\n   ", " # note \n", "\n   # alone\n"]).unwrap()
                }
                _ => &statement[at..at + 1],
            };
        }
        text += rng.choice([" ", "\n", "\n\n\n"]).unwrap();
    }
    text
}

#[test]
fn a_random_program_keeps_its_plan_and_its_comments() {
    let seeds: Vec<_> = (0..40).map(|seed: u64| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let block: String = program(&mut rng).lines().map(|line| format!("        {line}\n")).collect();
        let pipeline = format!(
            "pipeline: {{ name: p }}
nodes:
  - {{ type: source, name: in, config: {{ type: csv, path: in.csv, schema: [{{ name: n, type: int }}] }} }}
  - type: transform
    name: step
    input: in
    config:
      cxl: |  # kept
{block}  - {{ type: sink, name: out, input: step, config: {{ type: json, path: out.json }} }}\n"
        );
        let pipeline = if rng.bool() { pipeline.replace('\n', "\r\n") } else { pipeline };
        let once = formatted("p.yaml", &pipeline).unwrap_or_else(|| panic!("{pipeline}"));
        assert_ne!(once, pipeline);
        assert_eq!(essence(&once), essence(&pipeline));
        assert_eq!(
            once.matches('\r').count(),
            once.matches('\n').count() * usize::from(pipeline.contains('\r'))
        );
        assert_eq!(formatted("p.yaml", &once).unwrap(), once);
        let is_kept = nodes(&pipeline).is_some_and(|before| nodes(&once) == Some(before));
        Vec::from_iter((!is_kept).then(|| format!("{pipeline}\nbecame\n{once}")))
    });
}

#[test]
fn blocks_and_continued_lines_are_indented() {
    let text = "fn f(x)=match{\n# why\nx>1=>[1,\n2]\n.length(),\n_=>g(\nx\n+1\n)\n}\n";
    let expected = "fn f(x) = match {\n  # why\n  x > 1 => [1,\n    2]\n    .length(),\n  _ => g(\n    x\n      + 1\n  )\n}\n";
    assert_eq!(formatted("m.cxl", text).unwrap(), expected);
}
