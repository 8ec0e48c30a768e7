//! Which store serves each scheme of URL.

use std::sync::Arc;

use clinker_columns::error::Result;
use clinker_engine::context::connectors::remote::{RemoteStore, StoreRequest};
use clinker_plan::url::Scheme;

pub fn open(request: StoreRequest<'_>) -> Result<Arc<dyn RemoteStore>> {
    match request.url.scheme {
        #[cfg(feature = "object-store")]
        Scheme::S3 | Scheme::Gcs | Scheme::Azure => crate::remote::object::BucketStore::open(&request),
        #[cfg(not(feature = "object-store"))]
        Scheme::S3 | Scheme::Gcs | Scheme::Azure => Err(crate::missing_feature("object-store")),

        #[cfg(feature = "sftp")]
        Scheme::Sftp => crate::remote::sftp::SftpStore::open(&request),
        #[cfg(not(feature = "sftp"))]
        Scheme::Sftp => Err(crate::missing_feature("sftp")),

        #[cfg(feature = "http")]
        Scheme::Http | Scheme::Https => Ok(Arc::new(crate::remote::web::files::WebStore::new(&request)?)),
        #[cfg(not(feature = "http"))]
        Scheme::Http | Scheme::Https => Err(crate::missing_feature("http")),
    }
}
