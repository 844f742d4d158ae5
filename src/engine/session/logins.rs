//! One host may be reached by several logins, as when `remote_user` differs between plays. Each has
//! a connection and observations of its own, though they all change the same machine.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::machine::Machine;
use crate::inventory::HostId;

/// The login through which each host was last used.
#[derive(Default)]
pub struct Logins(RefCell<HashMap<HostId, Rc<Machine>>>);

impl Logins {
    /// What one login has observed is out of date once another has changed the host.
    pub fn switch_to(&self, host: HostId, machine: &Rc<Machine>, is_applying: bool) {
        let last = self.0.borrow_mut().insert(host, Rc::clone(machine));
        let Some(last) = last.filter(|last| !Rc::ptr_eq(last, machine)) else { return };
        let planned = last.last_planned.get();
        machine.last_planned.set(planned.max(machine.last_planned.get()));
        match planned {
            Some(step) => machine.plan_any_change(step),
            None if is_applying => machine.forget_observations(),
            None => {}
        }
    }
}
