//! The file modules on a temporary folder, through the real scripts.

mod edits;
mod paths;
mod predictions;

use crate::modules::testing::TestHost;

impl TestHost {
    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Plans all tasks and then applies them. Each changes just what its plan said, and only once.
    fn converge(&mut self, tasks: &[&str]) {
        self.apply("stat: {path: ROOT}").unwrap();
        let planned: Vec<_> = tasks.iter().map(|task| self.plan(task).expect(task)).collect();
        for (task, planned) in tasks.iter().zip(planned) {
            let applied = self.apply(task).expect(task);
            assert!(!applied.actions.is_empty(), "{task} changes nothing");
            assert_eq!((applied.summary, applied.diffs), (planned.summary, planned.diffs));
            assert!(self.apply(task).expect(task).actions.is_empty(), "{task} changes again");
        }
    }

    #[track_caller]
    fn refuses(&mut self, task: &str, because: &str) {
        let error = self.apply(task).unwrap_err();
        assert!(error.contains(because), "{error}");
    }
}
