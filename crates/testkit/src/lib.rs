//! Test helpers shared by the gnatwire workspace.
