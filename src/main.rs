//! The `spp` command.

fn main() -> std::process::ExitCode {
    spp::command_line()
}
