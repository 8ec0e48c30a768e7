//! Every code that the compiler reports.

macro_rules! codes {
    ($($code:ident $(= $text:literal)?: $title:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Code {
            $(#[doc = $title] $code,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$code),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$code => [$($text,)? stringify!($code)][0],)*
                }
            }

            pub fn title(self) -> &'static str {
                match self {
                    $(Self::$code => $title,)*
                }
            }
        }
    };
}

impl Code {
    pub fn is_warning(self) -> bool {
        self.name().starts_with('W')
    }

    /// Whether it is a lint, which a run does not report.
    pub fn is_lint(self) -> bool {
        self.name().starts_with("W9")
    }

    /// Whether it is a lint that is off unless `pipeline.warn` lists it.
    pub fn is_opt_in(self) -> bool {
        matches!(self, Self::W990 | Self::W991 | Self::W992)
    }

    /// Whether `allow` can silence it: it is a warning that is found without reading data.
    pub fn can_be_allowed(self) -> bool {
        self.is_warning() && self != Self::W850
    }

    /// Whether it says only that a setting is wrong. In a composition's file, another code stands for all these.
    pub fn is_general(self) -> bool {
        ("E500".."E900").contains(&self.name()) && self != Self::E650
    }
}

codes! {
    E001: "Two nodes have one name",
    E002: "A node is its own input",
    E003: "Nodes feed each other in a cycle",
    E004: "A reference leads to no output",
    E010: "A node's name holds a dot",
    E101: "A composition's file is malformed",
    E102: "A composition's port is bound wrongly",
    E103: "A call does not fit its composition",
    E104: "A call leaves out a required port or parameter",
    E107: "A composition has a cycle, or calls nest too deep",
    E108: "A body node reads a node of the caller",
    E111: "A composition has no nodes",
    E113: "An overlay sets a parameter that no call has",
    E114: "An operation of `overrides` cannot be carried out",
    E115: "A body node's settings are invalid",
    E116: "An overlay gives a variable another type",
    E117: "An overlay sets a built-in variable",
    E118: "An overlay names several calls, or no source",
    E119: "`date_locale` is retired",
    W120: "A value is ignored, as a lower layer has fixed it",
    W121: "Channels with different inputs write one file",
    W122: "A file looks like an overlay, but its name ends in `.yml`",
    E121: "A channel or the catalogue is wrong",
    E123: "A group is wrong, or cannot be applied",
    E124: "`log_rules` is retired",
    E125: "`include_provenance` is retired",
    E150b: "A window reads what is no input column",
    E150e: "A window's key is an array",
    E153: "A `correlation_key` names no column of its source",
    E154: "A watermark's column does not exist",
    E155: "A watermark's column is no date, or may be null",
    E156: "A time window over a source with no watermark",
    E157: "A schema file cannot be used",
    E158: "`numeric` is not a type",
    E159: "A generated schema on a format that has none",
    E164: "A run-time node reads the records of an init transform",
    E171: "A variable is read where its value is not settled",
    E172: "A source variable is read after streams have met",
    E173: "A body reads a variable that `scoped_vars` omits",
    E174: "`scoped_vars` lists a variable that the caller lacks",
    E175: "An init transform reads a run-time variable",
    E200: "A type error in CXL",
    E201: "A source has no schema",
    E202: "A syntax error in CXL",
    E203: "An unknown name in CXL",
    E210: "A source has several ways to find its files",
    E211: "A source has no way to find its files",
    E212: "A malformed glob",
    E213: "A malformed regular expression for files",
    E214: "A malformed file time",
    E215: "A malformed file size",
    E218: "Both `take_first` and `take_last`",
    E219: "A REST source has a key that is for files",
    E220: "A REST source is neither JSON nor XML",
    E230: "A patch names no source",
    E231: "A column edit names no column",
    E232: "An added column exists",
    E233: "A column's new name is taken",
    E234: "A patch removes a split that is not there",
    E235: "A patch has a bad format option",
    E237: "A schema is no list of columns to edit",
    E238: "A patch is for another format",
    E239: "A patch removes a section or field that is not there",
    E240: "A patch makes an incomplete section or field split",
    E241: "A patch is for a multi-record schema",
    E242: "A patch names no record type",
    E243: "An added record type exists",
    E244: "A patched discriminator is of neither kind",
    E245: "A patch gives two record types one tag",
    E300: "A combine has too few or too many inputs",
    E301: "A qualifier starts with `$` or holds a dot",
    E303: "A combine's `where` is no bool",
    E304: "An unknown or unqualified name in `where`",
    E305: "`where` does not link every input",
    E306: "`drive` is no qualifier",
    E308: "An unknown or unqualified name in a combine's body",
    E309: "A combine's body emits nothing",
    E311: "`match: collect` with a body",
    E621: "Settings of a combine that cannot stand together",
    E622: "Two inputs give one name through `emit q.*`",
    E314: "The inputs of a merge have different columns",
    E317: "Dead-letter settings for a source that does not exist",
    E318: "A bad dead-letter rate, or two dead-letter paths for one file",
    E322: "Two outputs are one file",
    E323: "`split` on an EDIFACT sink",
    E324: "`resume_threshold` is out of range",
    E338: "`split` on an X12 sink",
    E339: "`split` on an HL7 sink",
    E340: "An index of a `$doc` path is not a literal",
    E341: "`$doc` reads what its source does not declare",
    E342: "`split` on a SWIFT sink",
    E344: "Whole files are dead-lettered under `fail_fast`",
    E346: "A bad `options.envelope`",
    E347: "Documents cannot be framed here",
    E348: "`$doc` reads what a message source does not have",
    E353: "An envelope's header reads a column",
    E354: "An envelope's footer has a total that it cannot keep",
    E355: "Several inputs for one message file",
    E356: "`envelope` on a file of one record type",
    E357: "A message source extracts the wrong segment",
    E358: "A bad `split_to_rows` or `split_values`",
    E359: "A `multiple` column that the format cannot write",
    E360: "`array_paths` is retired",
    E361: "A `multiple` column that the format cannot read",
    E362: "A bad `join_values`",
    E363: "A malformed `record_path`",
    E364: "A malformed or contradictory `mapping`",
    E365: "`mapping` reads a column that does not exist",
    E367: "A malformed `split.naming`",
    E368: "`type_error_threshold` is out of range",
    E370: "Both document dead-lettering and a correlation key",
    E373: "A log event's condition is more than one expression",
    E374: "A log event lists a field that is no input column",
    E375: "Two log events of one name list different fields",
    E376: "The node type `output` is retired",
    E377: "`alias` or `outputs` on a call",
    W330: "A table of `clinker.toml` has no effect",

    E400: "`incremental` or `{increment}` cannot act",
    E401: "An increment would replace the earlier ones",
    E402: "A retry could repeat rows in one of several databases",
    E403: "An incremental source is a lookup",
    E404: "A path or table varies, and the state has no name",
    W402: "One increment's totals replace the earlier ones",
    E410: "A merge key cannot act",
    E415: "A parameter names no variable",
    E420: "A bad `partition_by` or `partition_filter`",
    E426: "A sink's columns differ from its contract",
    E430: "A source cannot have a reject file",
    E431: "Replaying rejected records would give a wrong result",
    W430: "Replaying rejected records repeats their other copies",
    E435: "A bad sheet name, or sinks that cannot share their workbook",
    E440: "A sink's encoding or root attribute cannot be written",
    Security = "E-SEC-001": "A data path leaves its folder",
    W002: "Two node names differ only in case",
    W101: "A body replaces a column that its port does not declare",

    E500: "A file cannot be read",
    E501: "The file is not valid YAML",
    E502: "An unknown key",
    E503: "A required key is missing",
    E504: "A value has the wrong shape or is out of range",
    E505: "A placeholder cannot be filled in",
    E506: "A feature is retired or not supported",
    E507: "The pipeline lacks a source or a sink",
    E508: "A sink's input is left out, empty or repeated",
    E509: "A variable is declared wrongly",
    E510: "A validation or log event is declared wrongly",
    E511: "Two settings contradict each other",

    E530: "An output would replace one of the user's own files",

    E550: "A column is declared wrongly",
    E551: "A bad fixed-width layout",
    E552: "A bad multi-record schema",
    E553: "A bad sort order",
    E554: "A malformed path template",
    E555: "Column names cannot be nested",
    E556: "A setting names a column that does not exist",

    E750: "A database has no address",
    E751: "A database URL is malformed or not supported",
    E752: "A database needs one `table` or one `query`",
    E753: "SQL that cannot be used where it stands",
    E754: "A save mode does not go with the other settings",
    E755: "`primary_keys` does not fit the sink's columns",
    E760: "A URL has an unknown scheme, or stands where a local path must",
    E761: "A malformed URL",
    E762: "A URL cannot be used in this way",
    E763: "A bad or missing key of `connection`",
    E780: "A bad or missing key of `transport`",
    W750: "A password or another secret is written out",
    W751: "`primary_keys` is unused",

    E787: "A job names a column that only its unseen files could supply",
    E800: "A job is not valid HOCON",
    E801: "A job uses something that is unsupported",
    E802: "A variable of a job cannot be filled in",
    E803: "`plugin_input` or `plugin_output` is missing or misplaced",
    E804: "The data sets of a union have different columns",
    E805: "A type is malformed, or a value does not fit it",
    E806: "A plugin names a column that is not there, or gives one twice",
    E807: "A mistake in the query of a Sql transform",
    W800: "An unknown option in a job",
    W801: "`source_table_name` and `result_table_name` are deprecated",
    W802: "The columns of a source of a job were not checked",
    W803: "Something in a job has no effect",

    W500: "A column's key has no effect",

    E900: "`allow` or `warn` lists what it cannot",
    W900: "A null gets the label of an `else`",
    W901: "A primary key may be null",
    W902: "A test for null misses an empty CSV cell",
    W903: "An `if` with no `else` blanks a column",
    W904: "`??` binds more loosely than it reads",
    W910: "A value is compared with one that it cannot have",
    W911: "A branch cannot be reached",
    W912: "A condition is the same for every record",
    W920: "Nothing reads a node",
    W921: "Nothing reads a branch of a route",
    W922: "Nothing reads a name",
    W923: "A value is thrown away",
    W924: "A comment swallows the next statement",
    W930: "A name still gives the value that an `emit` has replaced",
    W931: "A division of ints loses a fraction that is wanted",
    W932: "`to_decimal()` keeps a float's binary error",
    W933: "A result is a decimal on some records and a float on others",
    W934: "A date pattern has the wrong letters",
    W935: "A pattern is in the wrong language",
    W936: "A call cannot do what it says",
    W937: "An aggregate's `filter` tests each record, not the total",
    W940: "The inputs of a merge do not go together",
    W950: "A sink cannot write an array or a map",
    W951: "A sink's setting misses its column",
    W952: "A fixed-width field is too narrow",
    W953: "Nothing keeps the groups of a split together",
    W954: "A source would find the output of a sink",
    W955: "A dead-letter file under `fail_fast`",
    W956: "A file's ending names another format",
    W957: "A Parquet column has no sure type",
    W990: "An operand of arithmetic may be null (opt-in)",
    W991: "A condition that drops records may be null (opt-in)",
    W992: "A division of ints (opt-in)",

    E850: "Two sources read standard input",
    E851: "A source's files would stop a run",
    W850: "A source's files would give warnings or dead letters",

    E860: "There is nothing to test, or no test",
    E861: "A test names an unknown node, port or variable",
    E862: "A test names an unknown column",
    E863: "A value in a test does not fit",
    E864: "A test is repeated, asserts nothing, or contradicts itself",
    E865: "A test's file of rows cannot be read",
    E600: "A malformed or zero duration",
    E601: "A time window has no shape, or several",
    E602: "A time window follows an aggregate",
    E603: "`scope: document` on an aggregate that spans documents",
    E604: "A window's `source` or `on` cannot act",
    E620: "A bad window `frame`",
    E605: "A file for each input, after an aggregate",
    E623: "A sort, a pivot or an unpivot is declared wrongly",
    W600: "An aggregate over several files has no `scope`",

    E610: "An instant and a wall clock are mixed",
    E611: "An unknown time zone",
    E612: "A bad unit, mode, policy or number pattern",
    E613: "A column's key does not go with its type, or is too large for it",
    E614: "A secret stands where it could be seen",
    E650: "A module cannot be loaded or is unsound",

    E700: "A column that the message format does not have",
    E701: "A bad `split_fields`",
    E702: "A section is declared wrongly",
    E703: "A message sink's header is missing or malformed",
    E704: "`sort_order` with `split`, where each file is sorted by itself",
}
