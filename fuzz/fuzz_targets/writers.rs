#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| clinker_fuzz::write::table(data));
