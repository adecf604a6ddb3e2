fn main() {
    // `include_dir!` cannot tell cargo about added or removed files.
    for folder in ["scripts", "stdlib", "specs"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
