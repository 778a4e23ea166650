//! The calls that a viewer may see and a query asks for: as a test of segments, and as conditions on rows.

use sqlx::AnyConnection;
use toolgate_events::{CorrelationId, RequestId};

use super::{
    ActivityQuery, Kind, Visibility, labels,
    segment::{Column, Stored},
    sql::{Statement, bigint, bound_ms},
    visibility::Calls,
};

pub struct Selection {
    since_ms: i64,
    until_ms: i64,
    equal: Vec<(Column, i64)>,
    hides_models: bool,
    most_withheld: Option<i64>,
    sight: Option<Sight>,
    /// Segments hold neither of these, so only rows can be tested for them.
    pub session: Option<CorrelationId>,
    pub request_id: Option<RequestId>,
}

/// A member's own calls, and everyone's in some projects.
struct Sight {
    member: Option<i64>,
    /// By a project's code, the first revision that is seen.
    from: Vec<Option<i64>>,
}

impl Selection {
    /// `None` if it is plain that no call matches.
    pub async fn of(
        connection: &mut AnyConnection,
        visibility: &Visibility,
        query: &ActivityQuery,
    ) -> sqlx::Result<Option<Self>> {
        let (own, sight) = match &visibility.calls {
            Calls::None => return Ok(None),
            Calls::Own(member) => (Some(member), None),
            Calls::OwnAndIn(member, projects) => {
                let created = |label: String| projects.get(label.as_str()).copied().map(bigint);
                let mut from = vec![Some(0)];
                from.extend(labels::all(connection, Column::Project).await?.into_iter().map(created));
                let member = labels::find(connection, Column::Member, &member.to_string()).await?;
                (None, Some(Sight { member, from }))
            }
            Calls::All => (None, None),
        };
        // An action names its server.
        let is_implied = |server: &&str| {
            query
                .action
                .as_ref()
                .and_then(|action| action.split_once('.'))
                .is_some_and(|(of, _)| of == *server)
        };
        // Those that leave the fewest calls come first.
        let named = [
            (Column::Member, own.map(ToString::to_string)),
            (Column::Member, query.member.map(|id| id.to_string())),
            (Column::Action, query.action.clone()),
            (Column::Server, query.server.as_deref().filter(|server| !is_implied(server)).map(Into::into)),
            (Column::Project, query.project.as_deref().map(Into::into)),
        ];
        let mut equal = Vec::new();
        for (column, label) in named {
            let Some(label) = label else { continue };
            let Some(code) = labels::find(connection, column, &label).await? else { return Ok(None) };
            equal.push((column, code));
        }
        equal.extend(query.status.map(|status| (Column::Status, status as i64)));
        equal.extend(query.kind.map(|kind| (Column::Kind, kind as i64)));
        equal.extend((!visibility.tools).then_some((Column::Kind, Kind::Model as i64)));
        let since =
            query.since.map_or(visibility.retained_since, |since| since.max(visibility.retained_since));
        Ok(Some(Self {
            since_ms: bound_ms(since),
            until_ms: query.until.map_or(i64::MAX, bound_ms),
            most_withheld: equal.iter().filter_map(|(column, _)| visibility.most_withheld(*column)).min(),
            equal,
            hides_models: !visibility.models,
            sight,
            session: query.session.clone(),
            request_id: query.request_id,
        }))
    }

    /// Completes a statement on rows that ends in `WHERE` or `AND`.
    pub fn restrict(&self, sql: &mut Statement) {
        sql.bind(" time_ms >= ", self.since_ms).bind(" AND time_ms < ", self.until_ms);
        for &(column, value) in &self.equal {
            sql.push(" AND ").push(column.name()).bind(" = ", value);
        }
        if self.hides_models {
            sql.bind(" AND kind <> ", Kind::Model as i64);
        }
        if let Some(most) = self.most_withheld {
            sql.bind(" AND withheld <= ", most);
        }
        if let Some(Sight { member, from }) = &self.sight {
            // One flat expression, since SQLite limits how deep a chain of ORs may go.
            sql.bind(" AND (member = ", *member).push(" OR revision >= CASE project");
            for (project, from) in (0_i64..).zip(from).filter(|(_, from)| from.is_some()) {
                sql.bind(" WHEN ", project).bind(" THEN ", *from);
            }
            sql.push(" END)");
        }
        if let Some(session) = &self.session {
            sql.bind(" AND session = ", &**session);
        }
        if let Some(request_id) = self.request_id {
            sql.push(" AND request_id =").id(" ", request_id);
        }
    }

    /// Selects the segments that may hold such calls, with the columns that decide it and those `wanted`.
    /// More conditions may follow.
    pub fn segments(&self, connection: &AnyConnection, wanted: &[Column]) -> Statement {
        let mut columns =
            Vec::from_iter(self.equal.iter().map(|(column, _)| *column).chain(wanted.iter().copied()));
        columns.extend(self.hides_models.then_some(Column::Kind));
        columns.extend(self.most_withheld.map(|_| Column::Withheld));
        columns.extend(self.sight.iter().flat_map(|_| [Column::Member, Column::Project, Column::Revision]));
        columns.sort_by_key(|column| *column as u8);
        columns.dedup();
        let mut sql = Stored::select(connection, &columns);
        // The times are the widest column, and matter only at the edges of the period.
        sql.bind(", CASE WHEN earliest_ms < ", self.since_ms).bind(" OR latest_ms >= ", self.until_ms);
        sql.bind(" THEN time_ms END AS time_ms FROM activity_segments WHERE latest_ms >= ", self.since_ms);
        sql.bind(" AND earliest_ms < ", self.until_ms);
        sql
    }

    /// The places of such calls in one of [`Self::segments`], in order.
    pub fn places(&self, segment: &Stored) -> sqlx::Result<Vec<usize>> {
        let mut places = Vec::from_iter(0..usize::from(segment.calls()?));
        for &(column, wanted) in &self.equal {
            keep(&mut places, segment, column, |_, value| value == wanted)?;
        }
        if self.hides_models {
            keep(&mut places, segment, Column::Kind, |_, kind| kind != Kind::Model as i64)?;
        }
        if let Some(most) = self.most_withheld {
            keep(&mut places, segment, Column::Withheld, |_, withheld| withheld <= most)?;
        }
        if segment.has(Column::TimeMs)? {
            keep(&mut places, segment, Column::TimeMs, |_, time| {
                (self.since_ms..self.until_ms).contains(&time)
            })?;
        }
        if let Some(sight) = self.sight.as_ref().filter(|_| !places.is_empty()) {
            let (projects, revisions) = (segment.column(Column::Project)?, segment.column(Column::Revision)?);
            keep(&mut places, segment, Column::Member, |place, member| {
                let from = sight.from.get(projects[place] as usize).copied().flatten();
                (Some(member) == sight.member) | from.is_some_and(|from| revisions[place] >= from)
            })?;
        }
        Ok(places)
    }
}

/// Keeps the places whose value in a column passes a test.
pub fn keep(
    places: &mut Vec<usize>,
    segment: &Stored,
    column: Column,
    passes: impl Fn(usize, i64) -> bool,
) -> sqlx::Result<()> {
    if places.is_empty() {
        return Ok(());
    }
    let (values, mut kept) = (segment.column(column)?, 0);
    // Without a branch, which could not be predicted.
    for next in 0..places.len() {
        let place = places[next];
        places[kept] = place;
        kept += usize::from(passes(place, values[place]));
    }
    places.truncate(kept);
    Ok(())
}
