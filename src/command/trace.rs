//! The library's log on standard error, for those who work on it: set `UNVIRT_LOG` to `debug` or `trace`.

struct Printer;

impl log::Log for Printer {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("unvirt")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            super::terminal::note("log", record.args());
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    let level = std::env::var("UNVIRT_LOG").ok().and_then(|level| level.parse().ok());
    if let Some(level) = level.filter(|_| log::set_logger(&Printer).is_ok()) {
        log::set_max_level(level);
    }
}
