//! One action's form. Sending it asks for approval, and runs nothing.

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use toolgate_events::now;
use toolgate_projections::{authorize, control::Definition};
use uuid::Uuid;

use super::{
    HOME,
    elsewhere::homed,
    fields::{self, Field, Kind, Typed},
    gate::Proposal,
    page::back_to,
    thread::Threads,
};
use crate::{
    browser::{Notice, Page, Posted, Session, render},
    console::Frame,
    http::Problem,
};

#[derive(Deserialize)]
pub struct Named {
    #[serde(default)]
    name: String,
}

#[derive(Template)]
#[template(path = "playground/form.html")]
struct Form<'a> {
    frame: Frame,
    action: &'a str,
    definition: &'a Definition,
    fields: Vec<Field>,
    /// All of the arguments as JSON, if they were given that way.
    whole: Option<&'a String>,
    fault: Option<String>,
}

impl<'a> Form<'a> {
    async fn of(session: &'a Session, action: &'a str, typed: &'a Typed) -> Result<Self, Notice> {
        let frame = Frame::of(session, HOME).await?;
        let permit = authorize(&session.view, session.actor.token, action, now());
        let definition = permit.map_err(|_| Problem::not_found("action"))?.definition();
        let fields = Field::all(&definition.input_schema, typed);
        Ok(Self { frame, action, definition, fields, whole: typed.get("whole"), fault: None })
    }

    fn arguments(&self, session: &Session) -> Result<Box<RawValue>, String> {
        let arguments = match self.whole {
            Some(text) => serde_json::from_str(text).map_err(|error| format!("This is not JSON: {error}"))?,
            None => fields::arguments(&self.fields)?,
        };
        session.gateway.catalog.schemas.check(self.definition, &arguments).map(|()| arguments)
    }
}

pub fn link(action: &str) -> String {
    format!(
        "{HOME}/action?name={}",
        url::form_urlencoded::byte_serialize(action.as_bytes()).collect::<String>()
    )
}

pub async fn show(session: Session, Query(Named { name }): Query<Named>) -> Page {
    render(Form::of(&session, &name, &Typed::new()).await?)
}

pub async fn submit(
    Extension(threads): Extension<Arc<Threads>>,
    Query(Named { name }): Query<Named>,
    Posted(session, typed): Posted<Typed>,
) -> Page {
    let form = Form::of(&session, &name, &typed).await?;
    let arguments = match form.arguments(&session) {
        Ok(arguments) => arguments,
        Err(fault) => return render(Form { fault: Some(fault), ..form }).map(refused),
    };
    let id = homed(&session.gateway, Uuid::new_v4());
    let thread = threads.open(session.actor, id);
    thread.lock().await.propose(&session, Proposal::new(name.clone(), &arguments, None)).await?;
    Ok(back_to(id))
}

fn refused(page: Response) -> Response {
    (StatusCode::UNPROCESSABLE_ENTITY, page).into_response()
}
