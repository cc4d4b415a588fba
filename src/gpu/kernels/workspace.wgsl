// The kernel's workspace, as words that a launch both reads and writes.

fn word_at(place: u32) -> u32 {
    return workspace_load(workspace_at(0, 0, place));
}

fn set_word(place: u32, word: u32) {
    workspace_store(0, 0, place, word);
}

