fn main() -> std::process::ExitCode {
    longhaul::main()
}
