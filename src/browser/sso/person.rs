//! From a provider's claims to what the gateway makes of the person.

use toolgate_events::{
    Digest, MemberId,
    control::{Role, SsoIdentity},
};
use toolgate_projections::ControlView;

use crate::{
    accounts::oauth::Claims,
    commands::{members::Profile, sso::Person},
    gateway::Gateway,
};

pub(super) fn person(gateway: &Gateway, claims: &Claims) -> Option<Person> {
    let settings = &gateway.settings.sso;
    let (claim, mappings) = (settings.oidc_groups_claim.as_str(), &settings.oidc_group);
    let groups = &claims.beside(claim)[claim];
    let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
    let is_in = |group: &str| group == "*" || groups.iter().any(|own| own == group);
    let matching = || mappings.iter().filter(|mapping| is_in(&mapping.group));
    let has = |role: &Role| matching().any(|mapping| mapping.role == Some(*role));
    let role = [Role::Admin, Role::Auditor].into_iter().find(has).unwrap_or_default();

    let verified = &claims.beside("email")["email_verified"];
    let email = claims.text("email").filter(|_| verified == true || verified == "true");
    let name = claims.text("name").or(claims.text("preferred_username")).or(email).unwrap_or("member");
    let name = name.chars().filter(|character| !character.is_control()).take(100).collect();
    let issuer = issuer(gateway)?;
    let subject = gateway.log.token_hash(&format!("subject {issuer} {}", claims.text("sub")?));
    Some(Person {
        identity: SsoIdentity { issuer, subject },
        profile: Profile { name, email: email.map(Into::into) },
        welcome: matching().next().is_some(),
        role: mappings.iter().any(|mapping| mapping.role.is_some()).then_some(role),
        mapped: mappings.iter().filter_map(|mapping| mapping.project.clone()).collect(),
        projects: matching().filter_map(|mapping| mapping.project.clone()).collect(),
    })
}

/// Whether the member signs in through the provider that is set now.
pub fn governs(gateway: &Gateway, view: &ControlView, member: MemberId) -> bool {
    view.identities.get(&member).is_some_and(|bound| Some(bound.issuer) == issuer(gateway))
}

fn issuer(gateway: &Gateway) -> Option<Digest> {
    let url = gateway.settings.sso.oidc_issuer.as_ref()?;
    Some(gateway.log.token_hash(&format!("issuer {}", url.as_str().trim_end_matches('/'))))
}
