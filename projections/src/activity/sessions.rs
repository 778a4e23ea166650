//! Sessions: the steps that one member sent with the same `X-Session-Id`, as far as a viewer may see them.

use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, Row, any::AnyRow};
use toolgate_events::{CorrelationId, MemberId, Money, Timestamp};
use utoipa::{IntoParams, ToSchema};

use super::{
    ActivityQuery, Cursor, Limit, Visibility, labels, page,
    search::Search,
    segment::Column,
    selection::Selection,
    sql::{ROWS_PER_STATEMENT, Statement, portions},
};

/// Kind 3 is `model`, and the statuses are `ok`, `running` and `unknown`.
const TOTALS: &str = "SELECT newest, session, MIN(time_ms) AS started_ms, MAX(time_ms + COALESCE(duration_ms, 0)) AS ended_ms, \
    CAST(SUM(duration_ms) AS BIGINT) AS duration_ms, \
    COUNT(CASE WHEN kind = 3 THEN 1 END) AS model_requests, \
    COUNT(CASE WHEN kind <> 3 AND COALESCE(reason, '') <> 'approval_required' THEN 1 END) AS tool_calls, \
    CAST(SUM(input_tokens) AS BIGINT) AS input_tokens, CAST(SUM(output_tokens) AS BIGINT) AS output_tokens, \
    CAST(SUM(cost) AS BIGINT) AS cost, \
    COUNT(CASE WHEN kind = 3 AND input_tokens IS NULL AND status IN (0, 1, 5) \
    THEN 1 END) AS unreported";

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

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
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
    connection: &mut AnyConnection,
    visibility: &Visibility,
    id: Option<&CorrelationId>,
    query: &SessionQuery,
) -> sqlx::Result<SessionPage> {
    let wanted = ActivityQuery { member: query.member, session: id.cloned(), ..ActivityQuery::default() };
    let wanted = Selection::of(connection, visibility, &wanted).await?;
    let visible = Selection::of(connection, visibility, &ActivityQuery::default()).await?;
    let Some((wanted, visible)) = wanted.zip(visible) else { return Ok(SessionPage::default()) };

    // Each session is found by its newest step.
    let limit = usize::from(query.limit.0);
    let mut newest = match id {
        Some(_) => newest_by_member(connection, &wanted, query).await?,
        None => newest_by_walking(connection, (&wanted, &visible), query).await?,
    };
    let next = (newest.len() > limit).then(|| Cursor(newest[limit - 1]));
    newest.truncate(limit);
    let mut items = Vec::new();
    for steps in portions(&newest) {
        for row in totals(connection, &visible, steps).query().fetch_all(&mut *connection).await? {
            items.push(item(&row)?);
        }
    }
    Ok(SessionPage { items, next })
}

/// For one name, which several members may have used. It gives one more than the page holds, if there is one.
async fn newest_by_member(
    connection: &mut AnyConnection,
    wanted: &Selection,
    query: &SessionQuery,
) -> sqlx::Result<Vec<i64>> {
    let mut sql = Statement::new(connection, "SELECT MAX(sequence) FROM activity WHERE");
    wanted.restrict(&mut sql);
    sql.bind(" GROUP BY member HAVING MAX(sequence) < ", query.cursor.map_or(i64::MAX, |cursor| cursor.0));
    sql.bind(" ORDER BY 1 DESC LIMIT ", i64::from(query.limit.0) + 1);
    sql.query().fetch_all(connection).await?.iter().map(|row| row.try_get(0)).collect()
}

/// For all names. It gives more than the page holds, if there are more.
async fn newest_by_walking(
    connection: &mut AnyConnection,
    (wanted, visible): (&Selection, &Selection),
    query: &SessionQuery,
) -> sqlx::Result<Vec<i64>> {
    let (mut search, mut newest) = (Search::new(wanted, query.cursor).in_sessions(), Vec::new());
    while newest.len() <= usize::from(query.limit.0) {
        let steps = search.next(connection, ROWS_PER_STATEMENT).await?;
        for steps in portions(&steps) {
            newest.extend(without_later(connection, visible, steps).await?);
        }
        if steps.len() < ROWS_PER_STATEMENT {
            break;
        }
    }
    Ok(newest)
}

/// Those of `steps` after which the viewer sees none in the same session.
async fn without_later(
    connection: &mut AnyConnection,
    visible: &Selection,
    steps: &[i64],
) -> sqlx::Result<Vec<i64>> {
    let mut sql = Statement::new(connection, "SELECT sequence FROM activity step WHERE sequence IN (");
    sql.list(steps, |sql, step| _ = sql.bind("", *step)).push(
        ") AND NOT EXISTS (SELECT 1 FROM activity WHERE session = step.session AND member = step.member \
         AND sequence > step.sequence AND",
    );
    visible.restrict(&mut sql);
    sql.push(") ORDER BY sequence DESC");
    sql.query().fetch_all(connection).await?.iter().map(|row| row.try_get(0)).collect()
}

/// Of the sessions that these steps are the newest of.
fn totals(connection: &AnyConnection, visible: &Selection, newest: &[i64]) -> Statement {
    let mut sql = Statement::new(connection, TOTALS);
    labels::select(&mut sql, Column::Member);
    sql.push(
        " FROM (SELECT sequence AS newest, session AS id, member AS owner FROM activity WHERE sequence IN (",
    );
    // SQLite keeps the order of a cross join.
    sql.list(newest, |sql, step| _ = sql.bind("", *step))
        .push(")) AS found CROSS JOIN activity WHERE session = id AND member = owner AND");
    visible.restrict(&mut sql);
    sql.push(" GROUP BY newest, session, member ORDER BY newest DESC");
    sql
}

fn item(row: &AnyRow) -> sqlx::Result<SessionItem> {
    let count = |column| page::count(row, column).map(Option::unwrap_or_default);
    Ok(SessionItem {
        id: page::parse(row.try_get("session")?)?,
        member: page::parse(row.try_get("member_label")?)?,
        started_at: Timestamp::from_timestamp_millis(row.try_get("started_ms")?).unwrap_or_default(),
        elapsed_ms: count("ended_ms")? - count("started_ms")?,
        duration_ms: count("duration_ms")?,
        model_requests: count("model_requests")?,
        tool_calls: count("tool_calls")?,
        input_tokens: page::count(row, "input_tokens")?,
        output_tokens: page::count(row, "output_tokens")?,
        cost: page::count(row, "cost")?.map(Money),
        unreported: count("unreported")?,
    })
}
