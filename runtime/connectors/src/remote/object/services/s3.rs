//! Amazon S3, and the stores that speak its protocol.

use std::sync::Arc;

use clinker_columns::error::Result;
use clinker_plan::remote::check_value;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Uri};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Config, AwsCredential};

use super::credentials::{Provider, fixed, of_service};
use super::profile::Profile;
use super::{Setup, bad_key, no_retries, unusable};
use crate::remote::object::bucket::{Bucket, Service};
use crate::remote::object::transport::{Adjust, Transport};

pub(super) fn bucket(setup: &Setup<'_>) -> Result<(Bucket, String)> {
    let name = &setup.request.url.host;
    let of_profile =
        || Profile::of_config(setup).get("region").or_else(|| Profile::of_credentials(setup).get("region"));
    let region = setup.key("region", &["AWS_REGION", "AWS_DEFAULT_REGION"])?.or_else(of_profile);
    let region = region.unwrap_or_else(|| "us-east-1".to_owned());
    check_value("region", &region)
        .map_err(|wanted| bad_key(format!("the profile's `region` must be {wanted}")))?;

    let given = setup.endpoint(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])?;
    // Amazon's certificate covers one label before its host, so a name with a dot cannot go there.
    let is_path_style =
        setup.request.settings.flag("path_style").unwrap_or(given.is_some() || name.contains('.'));
    let server = given.clone().unwrap_or_else(|| format!("https://s3.{region}.{}", domain(&region)));
    let url = if is_path_style {
        format!("{server}/{name}")
    } else {
        server.replacen("://", &format!("://{name}."), 1)
    };
    if url::Url::parse(&url).is_err() {
        return Err(bad_key("the bucket's name cannot go before the host of the `endpoint`")
            .help("set `path_style: true`"));
    }

    let credentials = if setup.is_anonymous() { None } else { Some(credentials(setup, &region)?) };
    let nobody = || fixed(AwsCredential { key_id: String::new(), secret_key: String::new(), token: None });
    let objects = builder(setup, &region, setup.transport.clone())
        .with_endpoint(&url)
        .with_virtual_hosted_style_request(true)
        .with_skip_signature(credentials.is_none())
        .with_credentials(credentials.clone().unwrap_or_else(nobody));
    let bucket = Bucket {
        objects: Arc::new(objects.build().map_err(unusable)?),
        service: Service::S3 { credentials, region: region.clone() },
        url,
        transport: setup.transport.clone(),
        transfers: setup.transfers(&server),
    };
    // A bucket's name is the same in all of Amazon's regions.
    Ok((bucket, given.unwrap_or_else(|| domain(&region).to_owned())))
}

fn domain(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}

fn builder(setup: &Setup<'_>, region: &str, transport: Transport) -> AmazonS3Builder {
    AmazonS3Builder::new()
        .with_bucket_name(&setup.request.url.host)
        .with_region(region)
        .with_retry(no_retries())
        .with_http_connector(transport)
}

fn credentials(setup: &Setup<'_>, region: &str) -> Result<Provider<AwsCredential>> {
    let profile = Profile::of_credentials(setup);
    if let Some(keys) = static_keys(setup, &profile)? {
        return Ok(fixed(keys));
    }
    let provider =
        |builder: AmazonS3Builder| builder.build().map(|store| store.credentials().clone()).map_err(unusable);
    if let Some((file, role)) =
        setup.variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(setup.variable("AWS_ROLE_ARN"))
    {
        let service = setup
            .variable("AWS_ENDPOINT_URL_STS")
            .unwrap_or_else(|| format!("https://sts.{region}.{}", domain(region)));
        let builder = builder(setup, region, setup.transport.clone())
            .with_config(Config::WebIdentityTokenFile, file)
            .with_config(Config::RoleArn, role)
            .with_config(
                Config::RoleSessionName,
                setup.variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "clinker".to_owned()),
            )
            .with_config(Config::StsEndpoint, service);
        return Ok(of_service(provider(builder)?, "the web identity's token service"));
    }
    if let Some(builder) = of_container(setup, region)? {
        return Ok(of_service(provider(builder)?, "the container's credential service"));
    }
    let file = profile
        .path
        .map_or_else(|| "the shared credentials file".to_owned(), |path| format!("`{}`", path.display()));
    let places = [
        "the connection's `access_key_id` and `secret_access_key`".to_owned(),
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned(),
        format!("the profile `{}` of {file}", profile.name),
        "web identity (AWS_WEB_IDENTITY_TOKEN_FILE)".to_owned(),
        "container credentials (AWS_CONTAINER_CREDENTIALS_RELATIVE_URI and _FULL_URI)".to_owned(),
    ];
    let is_disabled =
        setup.variable("AWS_EC2_METADATA_DISABLED").is_some_and(|text| text.eq_ignore_ascii_case("true"));
    if is_disabled || !setup.may_ask_instance() {
        return Err(setup.no_credential(&places, "which is turned off"));
    }
    let mut builder = builder(setup, region, setup.local_transport(None)?);
    if let Some(endpoint) = setup.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    Ok(setup.of_instance(provider(builder)?, &places))
}

fn static_keys(setup: &Setup<'_>, profile: &Profile) -> Result<Option<AwsCredential>> {
    let own_token = setup.key("session_token", &[])?;
    let keys = (
        setup.key("access_key_id", &["AWS_ACCESS_KEY_ID"])?,
        setup.key("secret_access_key", &["AWS_SECRET_ACCESS_KEY"])?,
    );
    let (key_id, secret_key, token) = match keys {
        (Some(id), Some(secret)) => {
            // The environment's token belongs to the environment's key, and would spoil any other.
            let is_of_environment = setup.variable("AWS_ACCESS_KEY_ID").is_none_or(|theirs| theirs == id);
            (id, secret, setup.variable("AWS_SESSION_TOKEN").filter(|_| is_of_environment))
        }
        (None, None) => match profile.get("aws_access_key_id").zip(profile.get("aws_secret_access_key")) {
            Some((id, secret)) => (id, secret, profile.get("aws_session_token")),
            None => return Ok(None),
        },
        (id, _) => {
            let missing = if id.is_some() { "secret_access_key" } else { "access_key_id" };
            let help = format!("give it in `connection`, or as AWS_{}", missing.to_uppercase());
            return Err(
                bad_key(format!("only half of an access key is given: `{missing}` is missing")).help(help)
            );
        }
    };
    let token = own_token.or(token);
    if [&key_id].into_iter().chain(&token).any(|text| HeaderValue::from_str(text).is_err()) {
        return Err(bad_key(
            "`access_key_id` or `session_token` holds a line end or another control character",
        ));
    }
    Ok(Some(AwsCredential { key_id, secret_key, token }))
}

/// What fetches the credentials of an ECS task or an EKS pod, if this is one.
fn of_container(setup: &Setup<'_>, region: &str) -> Result<Option<AmazonS3Builder>> {
    let local = |adjust| setup.local_transport(adjust).map(|transport| builder(setup, region, transport));
    if let Some(path) = setup.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        return Ok(Some(local(None)?.with_config(Config::ContainerCredentialsRelativeUri, path)));
    }
    let Some(url) = setup.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") else { return Ok(None) };
    if let Some(file) = setup.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        let builder = local(None)?.with_config(Config::ContainerCredentialsFullUri, url);
        return Ok(Some(builder.with_config(Config::ContainerAuthorizationTokenFile, file)));
    }
    // The library knows a full URL only with a token file, so its request for a relative one is sent there instead.
    let malformed =
        |name: &str| bad_key(format!("the environment variable `AWS_CONTAINER_{name}` is malformed"));
    let url: Uri = url.parse().map_err(|_| malformed("CREDENTIALS_FULL_URI"))?;
    let token = setup.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(HeaderValue::try_from).transpose();
    let token = token.map_err(|_| malformed("AUTHORIZATION_TOKEN"))?;
    let redirect: Adjust = Arc::new(move |request| {
        *request.uri_mut() = url.clone();
        request.headers_mut().extend(token.clone().map(|token| (AUTHORIZATION, token)));
    });
    Ok(Some(local(Some(redirect))?.with_config(Config::ContainerCredentialsRelativeUri, "/")))
}
