//! The `h5tame` command.

use clap::Parser;

#[derive(Parser)]
#[command(name = "h5tame", version, about)]
struct Arguments {}

fn main() {
    Arguments::parse();
}
