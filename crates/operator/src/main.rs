use std::process::ExitCode;

fn main() -> ExitCode {
    valkey_operator::main(valkey_operator::reconcile::pipeline())
}
