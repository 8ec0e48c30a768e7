//! Where credentials come from. Each service that gives one is a mock on loopback.

use super::{copying, ends, isolated, rows};
use crate::job::{Job, Outcome};
use crate::web::server::{Answer, Identity, Request, Server};

/// Answers as any of the three stores would for one small object, and as every service of credentials.
fn cloud(request: &Request) -> Answer {
    let temporary = |id: &str| {
        format!(
            r#"{{"AccessKeyId":"{id}","SecretAccessKey":"s3cr3t","Token":"s3cr3t","Expiration":"2999-01-01T00:00:00Z"}}"#
        )
    };
    let token =
        |name: &str| format!(r#"{{"access_token":"{name}","expires_in":3600,"expires_on":"32000000000"}}"#);
    match request.path() {
        "/latest/api/token" => Answer::ok("session"),
        "/latest/meta-data/iam/security-credentials/" => Answer::ok("role"),
        "/latest/meta-data/iam/security-credentials/role" => Answer::ok(temporary("instance")),
        "/container" if request.header("authorization") == "s3cr3t" => Answer::ok(temporary("container")),
        "/sts" => Answer::ok(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>web</AccessKeyId>\
             <SecretAccessKey>s3cr3t</SecretAccessKey><SessionToken>s3cr3t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
        ),
        "/computeMetadata/v1/instance/service-accounts/default/token" | "/identity" => {
            Answer::ok(token("instance"))
        }
        "/tenant/oauth2/v2.0/token" if request.body.windows(9).any(|word| word == b"assertion") => {
            Answer::ok(token("workload"))
        }
        "/tenant/oauth2/v2.0/token" => Answer::ok(token("client")),
        path if path.starts_with("/depot/") => {
            let body = rows(0..1);
            let range = format!("bytes 0-{}/{}", body.len() - 1, body.len());
            let answer = match &*request.method {
                "HEAD" => Answer::ok("").header("Content-Length", &body.len().to_string()),
                _ => Answer::new(206, body).header("Content-Range", &range),
            };
            let answer = answer.header("ETag", "\"1\"");
            answer.header("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT")
        }
        _ => Answer::new(404, "s3cr3t"),
    }
}

/// Points every lookup of instance metadata at the mock, whose address stands for `@`.
const REDIRECTS: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT=http://@ GCE_METADATA_HOST=@ GCE_METADATA_IP=@ IDENTITY_ENDPOINT=http://@/identity";

/// Reads an object. `variables` are `NAME=VALUE` with spaces between, of which the last of a name counts.
fn read(server: &Server, scheme: &str, keys: &str, variables: &str) -> (Outcome, Job) {
    let (address, account) =
        (server.origin.split_once("://").unwrap().1, if scheme == "az" { "account: test," } else { "" });
    let connection = format!("{{ endpoint: \"{}\", {account} {keys} }}", server.origin);
    let job =
        copying(&format!("path: \"{scheme}://depot/in.csv\", connection: {connection}"), &["path: out.csv"]);
    job.write("../token", "s3cr3t").write("../home/.aws/config", "[profile named]\nregion = eu-west-2\n");
    job.write(
        "../home/.aws/credentials",
        "[named]\naws_access_key_id = profile\naws_secret_access_key = s3cr3t\n",
    );
    let variables = format!("{REDIRECTS} {variables}").replace('@', address);
    let mut command = isolated(&job, super::RUN);
    let outcome = Outcome::of(
        command.envs(variables.split_whitespace().map(|variable| variable.split_once('=').unwrap())),
    );
    assert!(!outcome.stderr.contains("s3cr3t"), "{}", outcome.stderr);
    (outcome, job)
}

/// Takes away each of `sources` in turn, from the first, and checks that the first one left is what the store sees.
fn check_order(scheme: &str, sources: &[(&str, &str)]) {
    for (index, (_, expected)) in sources.iter().enumerate() {
        let (server, variables) =
            (Server::start(cloud), Vec::from_iter(sources[index..].iter().map(|(variables, _)| *variables)));
        ends(&read(&server, scheme, "", &variables.join(" ")).0, 0, &[]);
        let last = server.requests().pop().unwrap();
        let seen = format!("{} {}", last.header("authorization"), last.target);
        assert!(seen.contains(expected), "expected {expected} in {seen}");
    }
}

const METADATA_ON: &str = "CLINKER_INSTANCE_METADATA=on";

#[test]
fn s3_takes_the_first_credential_that_it_finds() {
    check_order(
        "s3",
        &[
            ("AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=s3cr3t", "Credential=variable/"),
            ("AWS_PROFILE=named", "Credential=profile/"),
            (
                "AWS_WEB_IDENTITY_TOKEN_FILE=../token AWS_ROLE_ARN=role AWS_ENDPOINT_URL_STS=http://@/sts",
                "Credential=web/",
            ),
            (
                "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://@/container AWS_CONTAINER_AUTHORIZATION_TOKEN=s3cr3t",
                "Credential=container/",
            ),
            (METADATA_ON, "Credential=instance/"),
        ],
    );
}

#[test]
fn s3_takes_the_first_region_that_it_finds() {
    let keys = "AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=s3cr3t";
    check_order(
        "s3",
        &[
            ("AWS_REGION=a-1", "/a-1/s3/"),
            ("AWS_DEFAULT_REGION=b-2", "/b-2/s3/"),
            ("AWS_PROFILE=named", "/eu-west-2/s3/"),
            (keys, "/us-east-1/s3/"),
        ],
    );
}

#[test]
fn azure_takes_the_first_credential_that_it_finds() {
    check_order(
        "az",
        &[
            ("AZURE_STORAGE_ACCOUNT_KEY=a2V5", "SharedKey test:"),
            ("AZURE_FEDERATED_TOKEN_FILE=../token", "Bearer workload"),
            (
                "AZURE_CLIENT_ID=id AZURE_TENANT_ID=tenant AZURE_CLIENT_SECRET=s3cr3t AZURE_AUTHORITY_HOST=http://@",
                "Bearer client",
            ),
            ("AZURE_STORAGE_SAS_TOKEN=?sv=1&sig=s3cr3t", "sig=s3cr3t"),
            (METADATA_ON, "Bearer instance"),
        ],
    );
}

#[test]
fn gcs_asks_the_instance_only_if_no_file_is_named() {
    check_order("gs", &[(METADATA_ON, "Bearer instance")]);
    let server = Server::start(cloud);
    ends(
        &read(&server, "gs", "", &format!("{METADATA_ON} GOOGLE_APPLICATION_CREDENTIALS=../token")).0,
        1,
        &["E763", "token"],
    );
    ends(&read(&server, "gs", "credentials_file: absent.json", METADATA_ON).0, 1, &["E763", "absent.json"]);
    assert_eq!(server.targets(), [""; 0]);
}

#[test]
fn a_connections_key_wins_and_takes_no_strangers_token() {
    let server = Server::start(cloud);
    let variables =
        "OWN=s3cr3t AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=other AWS_SESSION_TOKEN=theirs";
    ends(&read(&server, "s3", "access_key_id: own, secret_access_key: \"${OWN}\"", variables).0, 0, &[]);
    let last = server.requests().pop().unwrap();
    assert!(
        last.header("authorization").contains("Credential=own/")
            && last.header("x-amz-security-token").is_empty()
    );
    ends(&read(&server, "s3", "access_key_id: own", "").0, 1, &["E763", "secret_access_key"]);
    ends(&read(&server, "s3", "retries: \"${OWN}\"", variables).0, 1, &["E763", "retries"]);
}

#[test]
fn instance_metadata_can_be_turned_off() {
    for (scheme, variables) in [
        ("s3", ""),
        ("gs", ""),
        ("az", ""),
        ("s3", "CLINKER_INSTANCE_METADATA=on AWS_EC2_METADATA_DISABLED=true"),
    ] {
        let server = Server::start(cloud);
        ends(
            &read(&server, scheme, "", variables).0,
            1,
            &["E764", "the connection's", "instance metadata (which is turned off)"],
        );
        assert_eq!(server.targets(), [""; 0]);
    }
    ends(
        &read(&Server::start(cloud), "gs", "", "CLINKER_INSTANCE_METADATA=on AWS_EC2_METADATA_DISABLED=true")
            .0,
        0,
        &[],
    );
}

#[test]
fn a_service_that_gives_no_credential_is_named() {
    let server = Server::start(|_| Answer::new(404, "s3cr3t"));
    for scheme in ["s3", "gs", "az"] {
        ends(&read(&server, scheme, "", METADATA_ON).0, 1, &["E764", "which gave none"]);
    }
    ends(
        &read(&server, "s3", "", "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://@/container").0,
        4,
        &["E765", "container"],
    );
}

#[test]
fn an_anonymous_reader_sends_no_credential() {
    for scheme in ["s3", "gs", "az"] {
        let server = Server::start(cloud);
        let (outcome, job) = read(&server, scheme, "anonymous: true", METADATA_ON);
        ends(&outcome, 0, &[]);
        assert_eq!(job.files()["out.csv"], rows(0..1).as_bytes());
        assert!(server.requests().iter().all(|request| request.header("authorization").is_empty() && request.target.contains("depot")));
    }
}

#[test]
fn a_certificate_is_verified_before_a_credential_is_sent() {
    let (identity, folder) = (Identity::signed("127.0.0.1"), Job::new());
    let (server, token) = (Server::start_tls(&identity, cloud), "token: \"${TOKEN}\"");
    ends(&read(&server, "gs", token, "TOKEN=s3cr3t").0, 4, &["E766"]);
    assert_eq!(server.targets(), [""; 0]);
    let root = folder.write("root.pem", &identity.root).path("root.pem");
    ends(&read(&server, "gs", &format!("{token}, ca_file: {root:?}"), "TOKEN=s3cr3t").0, 0, &[]);
    ends(&read(&server, "gs", &format!("{token}, verify: false"), "TOKEN=s3cr3t").0, 0, &["W760"]);
}

#[test]
fn a_proxy_carries_the_stores_requests_but_not_those_for_metadata() {
    let (server, proxy) = (Server::start(cloud), Server::start(|_| Answer::new(403, "")));
    ends(&read(&server, "gs", "", &format!("{METADATA_ON} HTTP_PROXY={}", proxy.origin)).0, 4, &["E765"]);
    assert!(
        server.targets().iter().all(|target| target.starts_with("/computeMetadata"))
            && proxy.targets()[0].contains("/depot/")
    );
}

#[test]
fn no_command_shows_the_user_or_the_query_of_a_url() {
    let source = "path: \"https://stranger@127.0.0.1:1/${UNSET}.csv?sig=stranger\"";
    let dead_letters =
        "error_handling: { strategy: continue, dlq: { path: \"sftp://stranger@127.0.0.1:1/dead.csv\" } }\n";
    let [old, new] = ["old", "new"]
        .map(|name| super::pipeline(source, &[&format!("path: \"sftp://stranger@127.0.0.1:1/{name}.csv\"")]));
    let job = Job::new();
    job.write("old.yaml", old).write("pipeline.yaml", dead_letters.to_owned() + &new);
    for (command, exit) in [
        ("check --data", 0),
        ("run --dry-run", 0),
        ("run --dry-run -n 1", 1),
        ("run --explain text", 0),
        ("run --lineage -", 0),
        ("diff old.yaml", 0),
    ] {
        let outcome =
            Outcome::of(&mut isolated(&job, &Vec::from_iter(command.split(' ').chain(["pipeline.yaml"]))));
        ends(&outcome, exit, &[]);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(!shown.contains("stranger"), "{command}: {shown}");
    }
}
