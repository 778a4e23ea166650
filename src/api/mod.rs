//! The HTTP API: commands and queries under `/api/v1`, and the OpenAPI document that its routes generate.

pub mod access;
mod accounts;
pub mod activity;
mod approvals;
pub mod audit;
mod dry_run;
mod events;
mod extract;
pub mod invocations;
mod members;
mod metrics;
mod projects;
mod providers;
mod reply;
mod rules;
pub mod servers;
mod sessions;
mod settings;
mod sign_in;
pub mod tokens;
mod tools;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::{self, Next},
    response::Response,
    routing::get,
};
pub use extract::{Admin, Path, Query, Viewer};
use utoipa::{
    OpenApi, PartialSchema,
    openapi::{
        ContentBuilder, Ref, Required, ResponseBuilder,
        path::{Parameter, ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

pub use self::metrics::metrics;
use crate::{gateway::Gateway, http::Problem};

type Routes = OpenApiRouter<Arc<Gateway>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "toolgate", description = "Commands and queries for admins, members and auditors."),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Document;

pub fn router(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let resources = [
        projects::routes,
        members::routes,
        servers::routes,
        tools::routes,
        invocations::routes,
        accounts::routes,
        sign_in::routes,
        providers::routes,
        tokens::routes,
        rules::routes,
        approvals::routes,
        activity::routes,
        sessions::routes,
        access::routes,
        audit::routes,
        events::routes,
        settings::routes,
    ];
    let routes = resources.into_iter().fold(Routes::new(), |all, routes| all.merge(routes()));
    let (router, document) =
        Routes::with_openapi(Document::openapi()).nest("/api/v1", routes).split_for_parts();
    let document = Arc::new(with_shared_parts(document));
    router
        .route_layer(middleware::from_fn_with_state(gateway.clone(), run_to_the_end))
        .route("/api/v1/openapi.json", get(async move || Json(document)))
}

/// A command is several writes, and a client that hangs up must not leave it half done.
async fn run_to_the_end(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    if let Err(error) = gateway.log.fleet().check() {
        return axum::response::IntoResponse::into_response(crate::http::Problem::from(error));
    }
    let mut response = gateway.work.to_the_end(next.run(request)).await;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Every operation takes a bearer token and the parameters in its path, and may answer with a problem.
fn with_shared_parts(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem =
        ResponseBuilder::new().description("A refusal").content("application/problem+json", content).build();
    for (template, path) in &mut document.paths.paths {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
            for parameter in path_parameters(template) {
                operation.parameters.get_or_insert_default().push(parameter.into());
            }
        }
    }
    document
}

fn path_parameters(template: &str) -> impl Iterator<Item = Parameter> {
    template.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
        parameter.required(Required::True).schema(Some(String::schema())).build()
    })
}
