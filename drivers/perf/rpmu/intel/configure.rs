// SPDX-License-Identifier: GPL-2.0

//! Works out a new event's configuration, from its attributes, its group and the host's settings.

use super::state::CorePmu;
use hw::intel::Config;
use kernel::prelude::*;
use perf::{Leader, Request, UserAccess};

/// Refuses an event with a reason, for an errno cannot give one.
fn refuse(reason: &str) -> Error {
    if perf::may_log() {
        pr_info!("refused an event: {reason}\n");
    }
    EINVAL
}

impl CorePmu {
    /// Validates an event as a member of its group.
    pub(super) fn configure(&self, request: &Request<'_, Self>) -> Result<Config> {
        let mut config = Config::new(&self.intel, &request.attr).map_err(|refusal| {
            // A `Refusal` has no room for the reason.
            let reason = self.intel.auto_reload_mask(&request.attr).err();
            reason.map_or(perf::errno(refusal), refuse)
        })?;
        let members = || request.members().map(|member| &member.data().config);
        config.set_place(members().count());
        let (leader, is_mixed) = match request.leader {
            Leader::Itself => (Some(&config), false),
            Leader::Ours(leader) => (Some(&leader.data().config), leader.has_foreign_members()),
            Leader::Foreign => (None, true),
        };
        config.check_group(leader, members).map_err(perf::errno)?;
        if config.is_reloaded() && is_mixed {
            return Err(refuse(
                "acr_mask must come before other PMUs' events in its group",
            ));
        }
        if config.is_precise_offcore() && members().any(Config::is_precise_offcore) {
            return Err(refuse(
                "only counter 0 has precise offcore events: give each a group",
            ));
        }
        if self.intel.can_hide_counters {
            let may_see = |access: UserAccess| access.may_see(request.is_for_a_task());
            if self
                .resources
                .takeover
                .user_access()
                .map(may_see)
                .transpose()?
                != Some(true)
            {
                config.hide();
            }
        }
        Ok(config)
    }
}
