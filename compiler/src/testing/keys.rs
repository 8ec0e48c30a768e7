//! The keys of a test file.

use crate::config::{NOTES, Shape, keys};

pub static FILE: Shape = Shape::Record(&[ROOT]);

const ROWS: Shape = Shape::List(&Shape::Map(&Shape::Anything));

keys! { pub ROOT:
    tests: List(&Record(&[TEST])), required, "The tests, which run in this order.";
    ..NOTES;
}

keys! { pub TEST:
    name: Text, required, "What reports call the test.";
    given: Map(&Either(&[ROWS, Record(&[FIXTURE])])),
        "Each source, node or port whose output is replaced, and the rows that replace it.";
    expect: Map(&Either(&[ROWS, Record(&[EXPECTED])])), "Each sink, node or port, and the rows that must leave it.";
    dead_letters: List(&Record(&[DEAD_LETTER])), "All the records that must fail, in any order.";
    fails: Scalar, "`true` if the run must fail, or the code of the error that it must fail with.";
    vars: Map(&Scalar), "Values for `$vars`, as `--var` gives them.";
    channel: Text, "The channel whose effective pipeline is tested, as `--channel` gives it.";
    config: Map(&Scalar), "Values for the parameters of a composition.";
    now: Text, default("2000-01-01T00:00:00"), "The value of `now`, and the start of the run.";
    ..NOTES;
}

keys! { pub FIXTURE:
    file: Text, required, "A file of rows, from the test file's folder.";
}

keys! { pub EXPECTED:
    rows: ROWS, required, "The rows, each with the columns to compare.";
    ordered: Flag, default("true"), "Whether the rows must come in this order.";
}

keys! { pub DEAD_LETTER:
    source: Text, "The source that read the record.";
    row: Shape::COUNT, "The record's number in its input, from 1.";
    node: Text, "The node at which it failed.";
    field: Text, "The column at fault.";
    category: Text, "Why it failed, as a dead-letter file says.";
}
