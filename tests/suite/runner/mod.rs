//! The runner's stages on both real engines. The API server is a map in memory, except in `cluster`.

/// Makes one test for each engine out of a function that takes a fresh [`fixture::Fixture`].
macro_rules! on_both_engines {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use stepwell::api::Engine;

            #[test]
            #[ignore = "needs the engines and their tools; run make test"]
            fn opentofu() {
                super::$name(crate::runner::fixture::Fixture::new(Engine::OpenTofu));
            }

            #[test]
            #[ignore = "needs the engines and their tools; run make test"]
            fn terraform() {
                super::$name(crate::runner::fixture::Fixture::new(Engine::Terraform));
            }
        }
    )+};
}

mod allowed;
mod api;
mod applying;
mod backends;
mod cluster;
mod dependencies;
mod fixture;
mod guarded;
mod limits;
mod outputs;
mod packages;
mod planning;
mod previews;
mod provided;
mod providers;
mod registry;
mod repairs;
mod requests;
mod scanners;
mod secrecy;
mod variables;
