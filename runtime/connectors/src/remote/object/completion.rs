//! Makes an open upload visible. An output that may not replace takes its name by a conditional request, so of two
//! runs one wins.
//!
//! The library's completion has no condition, so that request is ours.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use clinker_columns::error::RunError;
use http::Method;
use object_store::{CopyMode, CopyOptions};
use quick_xml::escape::partial_escape;

use super::bucket::{Call, RUN_METADATA, Service, path_of};
use super::transport::Fault;
use super::upload::ObjectUpload;
use super::xml;
use crate::remote::retry::Failure;

/// Who has the name once an upload has ended.
enum Owner {
    ThisRun,
    Another,
}

impl ObjectUpload {
    pub fn complete(&mut self) -> io::Result<()> {
        let (uploads, mut is_in_doubt) = (self.uploads.clone(), false);
        match uploads.finish(self.take_name(&mut is_in_doubt)) {
            Ok(Owner::ThisRun) => Ok(()),
            Ok(Owner::Another) => {
                Err(io::Error::new(io::ErrorKind::AlreadyExists, "an object has taken that name"))
            }
            Err(fault) => Err(fault.into_error().into_io(if is_in_doubt {
                io::ErrorKind::TimedOut
            } else {
                io::ErrorKind::Other
            })),
        }
    }

    /// `is_in_doubt` is true for as long as a request that got no answer may have made the object visible.
    async fn take_name(&mut self, is_in_doubt: &mut bool) -> Result<Owner, Fault> {
        let uploads = self.uploads.clone();
        let (bucket, run) = (&uploads.bucket, &*uploads.execution_id);
        let (mut backoff, mut is_conditional) = (bucket.transfers.policy.start(), !self.replaces);
        loop {
            let was_in_doubt = std::mem::replace(is_in_doubt, true);
            let Err(fault) = self.attempt(is_conditional).await else { return Ok(Owner::ThisRun) };
            *is_in_doubt = was_in_doubt || fault.is_ambiguous();
            let lacks_conditions = is_conditional && fault.status() == Some(501);
            // Azure drops a blob's uncommitted blocks when any run commits some.
            let is_lost =
                fault.is_missing() || fault.has_code(&["InvalidBlockList", "ConditionalRequestConflict"]);
            let is_refused =
                is_conditional && (fault.status() == Some(412) || fault.has_code(&["BlobAlreadyExists"]));
            if !(lacks_conditions || is_lost || is_refused) {
                backoff.after(&bucket.transfers.action, fault.into()).await?;
                continue;
            }
            let is_ours = bucket.is_written_by(&self.key, run).await?;
            *is_in_doubt = false;
            match is_ours {
                Some(true) => return Ok(Owner::ThisRun),
                Some(false) if !self.replaces => return Ok(Owner::Another),
                _ if lacks_conditions => {
                    uploads.warn_of_no_conditions();
                    is_conditional = false;
                }
                _ => {
                    backoff
                        .after(
                            &bucket.transfers.action,
                            Failure::transient("the store has dropped the upload"),
                        )
                        .await?;
                    self.abort_open(bucket.transfers.policy).await?;
                    self.create().await?;
                    self.send_parts().await?;
                }
            }
        }
    }

    async fn attempt(&mut self, is_conditional: bool) -> Result<(), Fault> {
        if self.staged_key == self.key {
            return self.join_parts(is_conditional).await;
        }
        if self.id.is_some() {
            self.has_hidden_object = true;
            match self.join_parts(false).await {
                // An earlier attempt may have completed it. If not, the copy finds nothing either.
                Err(fault) if fault.is_missing() => self.id = None,
                joined => joined?,
            }
        }
        let mode = if is_conditional { CopyMode::Create } else { CopyMode::Overwrite };
        let (from, to) = (path_of(&self.staged_key)?, path_of(&self.key)?);
        Ok(self
            .uploads
            .bucket
            .objects
            .copy_opts(&from, &to, CopyOptions { mode, ..CopyOptions::default() })
            .await?)
    }

    /// Asks once that the parts become the object at the staged key.
    async fn join_parts(&mut self, is_conditional: bool) -> Result<(), Fault> {
        let (bucket, key) = (&self.uploads.bucket, Some(&*self.staged_key));
        let condition = is_conditional.then_some(("if-none-match", "*"));
        if let Service::Azure { .. } = bucket.service {
            let block = |id| format!("<Uncommitted>{}</Uncommitted>", BASE64_STANDARD.encode(id));
            let blocks: String = self.parts.iter().map(block).collect();
            let body = &format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#);
            let metadata = format!("x-ms-meta-{RUN_METADATA}");
            let headers =
                &Vec::from_iter(condition.into_iter().chain([(&*metadata, &*self.uploads.execution_id)]));
            bucket
                .send(&Call {
                    headers,
                    body: body.as_bytes(),
                    ..Call::new(Method::PUT, key, &[("comp", "blocklist")])
                })
                .await?;
        } else {
            let part = |(number, etag): (u32, &String)| {
                format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag></Part>", partial_escape(etag))
            };
            let parts: String = (1..).zip(&self.parts).map(part).collect();
            let body = &format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
            let query = [("uploadId", self.id.as_deref().unwrap_or_default())];
            let call = Call {
                headers: condition.as_slice(),
                body: body.as_bytes(),
                ..Call::new(Method::POST, key, &query)
            };
            check_completion(&bucket.send_for_text(&call).await?)?;
        }
        self.id = None;
        Ok(())
    }
}

/// S3 sends its status before it joins the parts, so a 200 may still hold an error.
fn check_completion(answer: &str) -> Result<(), Fault> {
    if xml::root(answer, "CompleteMultipartUploadResult").is_ok() {
        return Ok(());
    }
    let code = xml::text(answer, "Code").unwrap_or_default();
    let status = match &*code {
        "PreconditionFailed" => http::StatusCode::PRECONDITION_FAILED,
        "ConditionalRequestConflict" => http::StatusCode::CONFLICT,
        "NoSuchUpload" => http::StatusCode::NOT_FOUND,
        "" | "InternalError" | "ServiceUnavailable" | "SlowDown" => {
            return Err(Failure::transient("the store did not finish joining the parts").into());
        }
        _ => return Err(RunError::io("the store refused to join the parts").code("E765").into()),
    };
    Err(Fault::Status { status, code, transient: None })
}
