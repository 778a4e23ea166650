//! Sessions: the steps that one member sent with the same `X-Session-Id`, as far as a viewer may see them.

use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, Row};
use toolgate_events::{CorrelationId, MemberId, Money, Timestamp};
use utoipa::{IntoParams, ToSchema};

use super::{ActivityQuery, Cursor, Limit, Visibility, database::Database, page, sql::Statement};

const TOTALS: &str = "SELECT MIN(time_ms) AS started_ms, MAX(time_ms + COALESCE(duration_ms, 0)) AS ended_ms, \
    CAST(SUM(duration_ms) AS BIGINT) AS duration_ms, \
    COUNT(CASE WHEN kind = 'model' THEN 1 END) AS model_requests, \
    COUNT(CASE WHEN kind <> 'model' AND COALESCE(reason, '') <> 'approval_required' THEN 1 END) AS tool_calls, \
    CAST(SUM(input_tokens) AS BIGINT) AS input_tokens, CAST(SUM(output_tokens) AS BIGINT) AS output_tokens, \
    CAST(SUM(cost) AS BIGINT) AS cost, \
    COUNT(CASE WHEN kind = 'model' AND input_tokens IS NULL AND status IN ('running', 'ok', 'unknown') \
    THEN 1 END) AS unreported FROM activity WHERE";

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// A member's id.
    #[param(value_type = Option<String>, format = Uuid)]
    pub member: Option<MemberId>,
    /// The most sessions, or steps, in the page.
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000, default = 50)]
    pub limit: Limit,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SessionPage {
    /// The one with the newest step first.
    pub items: Vec<SessionItem>,
    #[schema(value_type = Option<String>)]
    pub next: Option<Cursor>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SessionItem {
    pub id: CorrelationId,
    pub member: MemberId,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// From the start of the first step to the end of the last.
    pub elapsed_ms: u64,
    /// The steps' durations, added up.
    pub duration_ms: u64,
    pub model_requests: u64,
    /// Reads of resources and prompts count too. A request for approval does not.
    pub tool_calls: u64,
    /// Null if no step reported usage.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// Of the steps whose model has prices.
    pub cost: Option<Money>,
    /// Model requests that may have used tokens, and are missing from the totals.
    pub unreported: u64,
}

/// One page of the sessions, or of those named `id`.
pub async fn read(
    database: &Database,
    visibility: &Visibility,
    id: Option<&CorrelationId>,
    query: &SessionQuery,
) -> sqlx::Result<SessionPage> {
    // Each session is found by its newest step.
    let mut sql =
        Statement::new("SELECT sequence, session, member FROM activity step WHERE session IS NOT NULL");
    sql.bind(" AND sequence < ", query.cursor.map_or(i64::MAX, |cursor| cursor.0)).push(" AND");
    let wanted = ActivityQuery { member: query.member, session: id.cloned(), ..ActivityQuery::default() };
    let mut sql = page::matching(sql, visibility, &wanted);
    sql.push(
        " AND NOT EXISTS (SELECT 1 FROM activity WHERE session = step.session AND member = step.member \
         AND sequence > step.sequence AND",
    );
    let mut sql = page::matching(sql, visibility, &ActivityQuery::default());
    sql.bind(") ORDER BY sequence DESC LIMIT ", i64::from(query.limit.0) + 1);

    let (mut snapshot, limit) = (database.snapshot().await?, usize::from(query.limit.0));
    let rows = sql.query().fetch_all(&mut *snapshot).await?;
    let mut items = Vec::new();
    for row in rows.iter().take(limit) {
        let (id, member) = (page::parse(row.try_get("session")?)?, page::parse(row.try_get("member")?)?);
        items.push(totals(&mut snapshot, visibility, id, member).await?);
    }
    snapshot.commit().await?;
    let next = if rows.len() > limit { Some(Cursor(rows[limit - 1].try_get("sequence")?)) } else { None };
    Ok(SessionPage { items, next })
}

async fn totals(
    connection: &mut AnyConnection,
    visibility: &Visibility,
    id: CorrelationId,
    member: MemberId,
) -> sqlx::Result<SessionItem> {
    let steps = ActivityQuery { member: Some(member), session: Some(id.clone()), ..ActivityQuery::default() };
    let row =
        page::matching(Statement::new(TOTALS), visibility, &steps).query().fetch_one(connection).await?;
    let count = |column| page::count(&row, column).map(Option::unwrap_or_default);
    Ok(SessionItem {
        id,
        member,
        started_at: Timestamp::from_timestamp_millis(row.try_get("started_ms")?).unwrap_or_default(),
        elapsed_ms: count("ended_ms")? - count("started_ms")?,
        duration_ms: count("duration_ms")?,
        model_requests: count("model_requests")?,
        tool_calls: count("tool_calls")?,
        input_tokens: page::count(&row, "input_tokens")?,
        output_tokens: page::count(&row, "output_tokens")?,
        cost: page::count(&row, "cost")?.map(Money),
        unreported: count("unreported")?,
    })
}
