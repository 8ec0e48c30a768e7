//! What a REST source sends to prove itself, and to whom.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::server::{Answer, Identity, Server};
use super::{assert_fails, assert_reads, command, job_of, records, rest_job, run, searched, text};

const BEARER: &str = "auth: { scheme: bearer, token: \"${SECRET}\" }";
const ALL_SECRETS: &str = "auth: { scheme: header, name: X-Key, value: \"${SECRET}\" }, headers: { X-Other: \"${SECRET}\" }, query: { key: \"${SECRET}\" }";

fn one_record() -> Server {
    Server::start(|_| Answer::ok(records(0..1)))
}

#[test]
fn each_fixed_scheme_sends_its_header() {
    for (auth, name, value) in [
        (BEARER, "authorization", "Bearer s3cr3t"),
        ("auth: { scheme: header, name: X-Key, value: \"${SECRET}\" }", "x-key", "s3cr3t"),
        (
            "auth: { scheme: basic, user: ann, password: \"${SECRET}\" }",
            "authorization",
            "Basic YW5uOnMzY3IzdA==",
        ),
        ("headers: { Accept: text/plain }", "accept", "text/plain"),
    ] {
        let server = one_record();
        assert_reads(&rest_job(auth), &server, 1);
        assert_eq!(server.requests()[0].header(name), value);
    }
}

/// An API of three pages whose tokens live for `life` seconds, and which takes those that `accepts` the number of.
fn with_tokens(life: u32, accepts: fn(usize, usize) -> bool) -> Server {
    let issued = AtomicUsize::new(0);
    Server::start(move |request| {
        if request.path() == "/token" {
            let number = issued.fetch_add(1, Relaxed);
            return Answer::ok(format!(r#"{{"access_token":"s3cr3t-{number}","expires_in":{life}}}"#));
        }
        let token = request.header("authorization").strip_prefix("Bearer s3cr3t-").unwrap().parse().unwrap();
        let page = request.number("page").unwrap();
        if accepts(token, page) {
            Answer::ok(records(page - 1..page.min(2)))
        } else {
            Answer::new(401, "s3cr3t")
        }
    })
}

const OAUTH2: &str = "pagination: { strategy: page_number }, auth: { scheme: oauth2, token_url: \"${ORIGIN}/token\", client_id: app, client_secret: \"${SECRET}\", scope: a b }";

#[test]
fn a_token_is_renewed_on_expiry_or_once_after_a_401() {
    let paths =
        |server: &Server| server.requests().iter().map(|request| &request.path()[1..2]).collect::<String>();
    let lasting = with_tokens(3600, |_, _| true);
    assert_reads(&rest_job(OAUTH2), &lasting, 2);
    assert_eq!(paths(&lasting), "tiii");
    let asked = &lasting.requests()[0];
    assert_eq!(
        (asked.header("authorization"), asked.text()),
        ("Basic YXBwOnMzY3IzdA==", "grant_type=client_credentials&scope=a+b")
    );

    let expiring = with_tokens(0, |_, _| true);
    assert_reads(&rest_job(OAUTH2), &expiring, 2);
    assert_eq!(paths(&expiring), "tititi");

    let revoking = with_tokens(3600, |token, page| token + 1 >= page);
    assert_reads(&rest_job(OAUTH2), &revoking, 2);
    assert_eq!(paths(&revoking), "tiitiiti");

    let refusing = with_tokens(3600, |_, _| false);
    assert_fails(&rest_job(OAUTH2), &refusing, 4, &["E781", "401"]);
    assert_eq!(paths(&refusing), "titi");
}

#[test]
fn a_token_service_may_want_the_secret_in_the_form_or_give_nothing() {
    let server = Server::start(|request| match request.path() {
        "/token" if request.text().ends_with("&client_id=app&client_secret=s3cr3t") => {
            Answer::ok(r#"{"access_token":"x"}"#)
        }
        "/token" => Answer::new(401, ""),
        _ => Answer::ok("[]"),
    });
    assert_reads(&rest_job(OAUTH2), &server, 0);
    for status in [200, 400] {
        let server = Server::start(move |request| Answer::new(status, request.text()));
        assert_fails(&rest_job(OAUTH2), &server, 4, &["E781", "gave no token"]);
    }
}

#[test]
fn a_redirect_to_another_origin_loses_every_credential() {
    let other = one_record();
    let location = format!("{}/moved?signed=1", other.origin);
    let server = Server::start(move |_| Answer::redirect(307, &location));
    assert_reads(&rest_job(&format!("{ALL_SECRETS}, body: \"${{SECRET}}\"")), &server, 1);
    assert_eq!(other.targets(), ["/moved?signed=1"]);
    assert!(!format!("{:?}", other.requests()).contains("s3cr3t"));

    assert_fails(&rest_job(&format!("{ALL_SECRETS}, method: POST")), &server, 4, &["E783", "POST"]);
    assert_eq!(other.requests().len(), 1);
}

#[test]
fn ten_redirects_within_the_origin_keep_the_request() {
    let after = |count| {
        Server::start(move |request| match request.index < count {
            true => Answer::redirect([301, 302, 307, 308][request.index % 4], &format!("/{}", request.index)),
            false => Answer::ok(records(0..1)),
        })
    };
    let (job, ten, eleven) =
        (|| rest_job(&format!("{BEARER}, method: POST, body: a=1")), after(10), after(11));
    assert_reads(&job(), &ten, 1);
    let last = &ten.requests()[10];
    assert_eq!((&*last.method, last.header("authorization"), last.text()), ("POST", "Bearer s3cr3t", "a=1"));
    assert_fails(&job(), &eleven, 4, &["E783", "more than 10"]);
    assert_eq!(eleven.requests().len(), 11);
}

#[test]
fn a_certificate_is_verified_before_anything_is_sent() {
    for identity in [Identity::signed("127.0.0.1"), Identity::self_signed("127.0.0.1")] {
        let server = Server::start_tls(&identity, |_| Answer::ok(records(0..1)));
        let trusting = |root: &str| {
            let job = rest_job(&format!("{BEARER}, ca_file: root.pem"));
            job.write("root.pem", root);
            job
        };
        assert_fails(&rest_job(BEARER), &server, 4, &["E766", "ca_file"]);
        assert_fails(&trusting(&Identity::signed("127.0.0.1").root), &server, 4, &["E766"]);
        assert_fails(&trusting("no certificate"), &server, 1, &["E780", "root.pem"]);
        assert_eq!(server.requests().len(), 0);
        assert!(!assert_reads(&trusting(&identity.root), &server, 1).stderr.contains("W760"));
        assert!(assert_reads(&rest_job("verify: false"), &server, 1).stderr.contains("W760"));
    }
    for identity in [Identity::signed("other.invalid"), Identity::self_signed("other.invalid")] {
        let job = rest_job("ca_file: root.pem");
        assert_fails(
            job.write("root.pem", &identity.root),
            &Server::start_tls(&identity, |_| Answer::ok("[]")),
            4,
            &["E766"],
        );
    }
}

#[test]
fn https_never_leads_to_http() {
    let plain = one_record();
    let target = plain.origin.clone();
    let server = Server::start_tls(&Identity::signed("127.0.0.1"), move |_| Answer::redirect(302, &target));
    assert_fails(&rest_job("verify: false"), &server, 4, &["E783", "plain http"]);
    assert_eq!(plain.requests().len(), 0);
}

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    for (variable, exempt, proxied) in
        [("HTTP_PROXY", "", 1), ("all_proxy", "", 1), ("HTTPS_PROXY", "", 0), ("HTTP_PROXY", "127.0.0.1", 0)]
    {
        let (job, server, proxy) = (rest_job(BEARER), one_record(), one_record());
        let mut command = command(&job, &server, &["run", "pipeline.yaml"]);
        let address = proxy.origin.replace("//", "//ann:s3cr3t@");
        assert_eq!(searched(&job, command.env(variable, address).env("NO_PROXY", exempt)).exit, Some(0));
        assert_eq!(proxy.targets(), vec![format!("{}/items", server.origin); proxied]);
        assert_eq!(server.requests().len(), 1 - proxied);
    }
}

#[test]
fn a_data_source_supplies_what_the_node_leaves_out() {
    let server = one_record();
    let job = job_of(
        "type: json, transport: { kind: rest, max_pages: 1, method: POST, metadata_datasource_id: crm, query: { a: own } }",
    );
    let entry = "url: ${ORIGIN}/v1\n    query: { a: 1, b: 2 }\n    headers: { X-Key: \"${SECRET}\" }\n    body: { n: [1, \"${SECRET}\"] }";
    job.write("datasources.yaml", format!("datasources:\n  crm:\n    {entry}\n    {BEARER}\n"));
    assert_reads(&job, &server, 1);
    let request = &server.requests()[0];
    assert_eq!(
        (&*request.target, request.header("x-key"), request.header("authorization"), request.text()),
        ("/v1?a=own&b=2", "s3cr3t", "Bearer s3cr3t", r#"{"n":[1,"s3cr3t"]}"#)
    );
}

#[test]
fn no_secret_reaches_a_plan_or_what_a_run_leaves() {
    let keys = format!(
        "kind: rest, max_pages: 1, retries: 0, url: \"${{URL}}\", body: {{ a: [{{ b: \"${{SECRET}}\" }}] }}, {ALL_SECRETS}"
    );
    for status in [200, 403, 500] {
        let server = Server::start(move |request| match status {
            200 => Answer::ok(records(0..1)),
            _ => Answer::new(status, format!("{request:?}")).header("WWW-Authenticate", "s3cr3t"),
        });
        let job = job_of(&format!("type: json, transport: {{ {keys} }}"));
        let url = format!("{}/items?also=s3cr3t", server.origin.replace("//", "//s3cr3t@"));
        job.write(
            "pipeline.yaml",
            text(&job, "pipeline.yaml").replace("${URL}", &url.replace("s3cr3t", "${SECRET}")),
        );
        for args in [
            &["compile", "pipeline.yaml", "-o", "plan.bin"][..],
            &["run", "pipeline.yaml", "--explain"],
            &["exec", "plan.bin"],
        ] {
            searched(&job, &mut command(&job, &server, args));
        }
        assert_eq!(run(&job, &server).exit, Some(if status == 200 { 0 } else { 4 }));
        assert_eq!(server.targets(), ["/items?also=s3cr3t&key=s3cr3t"; 2]);
        assert!(
            text(&job, "events.ndjson")
                .contains(&format!(r#""namespace":"{}","name":"/items""#, server.origin))
        );
    }
}

#[test]
fn a_mistake_quotes_no_secret() {
    let server = one_record();
    for keys in [
        "auth: \"${SECRET}\"",
        "headers: \"X-Key: ${SECRET}\"",
        "auth: { scheme: bearer, tokn: \"${SECRET}\" }",
        "auth: { scheme: bearer, token:${SECRET} }",
        "headers: { X-Key:${SECRET} }",
    ] {
        assert_fails(&rest_job(keys), &server, 1, &["E780"]);
    }
    let job = rest_job(BEARER);
    let outcome = searched(
        &job,
        command(&job, &server, &["run", "pipeline.yaml"]).env("SECRET", "s3cr3t\r\nX-Admin: 1"),
    );
    assert!(outcome.exit == Some(1) && outcome.stderr.contains("line end"), "{}", outcome.stderr);
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn a_secret_that_is_written_out_draws_a_warning_that_hides_it() {
    let flow = [
        "auth: { scheme: header, name: X-Own, value: s3cr3t }",
        "auth: { scheme: bearer, token: \"${UNSET:-s3cr3t}\" }",
        "headers: { X-Own: s3cr3t, Authorization: 'Bearer s3cr3t' }",
        "query: { key: s3cr3t, sort_key: id }",
        "headers: { Ocp-Apim-Subscription-Key: s3cr3t }",
        "body: \"user=a&password=s3cr3t\"",
        r#"body: "{\"token\": \"s3cr3t\"}""#,
        "body: { login: { password: s3cr3t } }",
    ];
    let block = "pipeline: { name: copy }
nodes:
  - type: source
    name: rows
    config:
      type: json
      schema: [{ name: id, type: int }]
      transport:
        kind: rest
        max_pages: 1
        url: https://s3cr3t@api.invalid/items?api_key=s3cr3t
        headers:
          X-Api-Key: s3cr3t, s3cr3t
        auth:
          scheme: header
          name: X-Own
          value: s3cr3t
  - { type: sink, name: out, input: rows, config: { type: csv, path: out.csv } }
";
    let pipelines = flow.map(|keys| text(&rest_job(keys), "pipeline.yaml"));
    for (pipeline, count) in pipelines.iter().map(|text| (&**text, 1)).chain([(block, 3)]) {
        let job = rest_job("");
        let outcome =
            searched(&job, &mut job.write("pipeline.yaml", pipeline).command(&["check", "pipeline.yaml"]));
        assert_eq!(
            (outcome.exit, outcome.stderr.matches("[W750]").count()),
            (Some(0), count),
            "{}",
            outcome.stderr
        );
    }
}
