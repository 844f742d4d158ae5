//! One host may be reached by several logins, as when `remote_user` differs between plays. Each has
//! a connection and observations of its own, though they all change the same machine.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::engine::Run;
use crate::engine::session::machine::Machine;
use crate::host::Footprint;
use crate::inventory::HostId;

#[derive(Default)]
pub struct Logins {
    last: RefCell<HashMap<HostId, Rc<Machine>>>,
    /// The login through which each user last took the host's lock.
    pub lockers: RefCell<HashMap<(HostId, String), Rc<Machine>>>,
}

impl Run<'_> {
    /// What one login saw is out of date once another has changed the host.
    pub(crate) fn note_login(&self, host: HostId, machine: &Rc<Machine>) {
        let last = self.logins.last.borrow_mut().insert(host, Rc::clone(machine));
        let Some(last) = last.filter(|last| !Rc::ptr_eq(last, machine)) else { return };
        let planned = last.last_planned.get();
        machine.last_planned.set(planned.max(machine.last_planned.get()));
        for state in machine.states.borrow_mut().values_mut() {
            match planned {
                Some(step) => state.plan_unseen(Footprint::Anything, step),
                None if self.mode.permit().is_some() => state.forget(),
                None => {}
            }
        }
    }
}
