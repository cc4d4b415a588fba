// Sequences. Each is a window on a store of items, which it shares with those that it was made
// from.
#include "runtime/tensor.h"

struct ItemStore {
    atomic_int references;
    bool is_private; // to one run, so it may grow while it is shared
    int capacity;
    Tensor **first; // it holds the items in the slots from here to before `end`
    Tensor **end;
    Tensor *slots[];
};

// Releases the items outside a window.
static void trim(ItemStore *store, Tensor *const *first, Tensor *const *end) {
    while (store->first < first) {
        tensor_release(*store->first++);
    }
    while (store->end > end) {
        tensor_release(*--store->end);
    }
}

void item_store_release(ItemStore *store) {
    if (store && --store->references == 0) {
        trim(store, store->end, store->end);
        memory_free(store);
    }
}

static void trim_if_unshared(const Tensor *sequence) {
    if (sequence->store && sequence->store->references == 1) {
        trim(sequence->store, sequence->items.items, sequence->items.items + sequence->items.count);
    }
}

// Moves the sequence to a new store, with room at both ends. On the way `item` is inserted at the
// position, or if that is NULL the item there is left out.
static Status move_to_new_store(Tensor *sequence, int position, Tensor *item) {
    int count = sequence->items.count;
    int capacity = 2 * count + 4;
    ItemStore *store = memory_zeroed(1, sizeof *store + (size_t)capacity * sizeof(Tensor *));
    if (!store) {
        return fail_memory();
    }
    store->references = 1;
    store->is_private = sequence->account != NULL;
    store->capacity = capacity;
    store->first = store->end = store->slots + count / 2;
    for (int index = 0; index <= count; index++) {
        if (index == position && item) {
            *store->end++ = tensor_retained(item);
        }
        if (index < count && (index != position || item)) {
            *store->end++ = tensor_retained(sequence->items.items[index]);
        }
    }
    item_store_release(sequence->store);
    sequence->store = store;
    sequence->items.items = store->first;
    sequence->items.count = (int)(store->end - store->first);
    return TENON_OK;
}

Status sequence_copy(const Tensor *sequence, Tensor **copy) {
    TRY(tensor_container(TENON_SEQUENCE, sequence->type, copy));
    (*copy)->items = sequence->items;
    (*copy)->store = sequence->store;
    if (sequence->store) {
        sequence->store->references++;
    }
    return TENON_OK;
}

// Takes the free slot just before or just after the window, if that is where the item belongs.
static bool extend(Tensor *sequence, int position, Tensor *item) {
    ItemStore *store = sequence->store;
    if (!store || (store->references > 1 && !store->is_private)) {
        return false;
    }
    if (position == sequence->items.count && sequence->items.items + position == store->end &&
        store->end < store->slots + store->capacity) {
        *store->end++ = tensor_retained(item);
    } else if (position == 0 && sequence->items.items == store->first &&
               store->first > store->slots) {
        *--store->first = tensor_retained(item);
        sequence->items.items--;
    } else {
        return false;
    }
    sequence->items.count++;
    return true;
}

Status sequence_insert(Tensor *sequence, int position, Tensor *item) {
    const Tensor *first = sequence->items.count > 0 ? sequence->items.items[0] : item;
    if (!item || (item->kind != TENON_TENSOR && item->kind != TENON_MAP) ||
        item->kind != first->kind || item->type != first->type ||
        (item->keys && item->keys->type != first->keys->type)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "the items of a sequence must be tensors of one type, or maps of one type");
    }
    trim_if_unshared(sequence);
    TRY(extend(sequence, position, item) ? TENON_OK : move_to_new_store(sequence, position, item));
    sequence->type = item->type;
    return TENON_OK;
}

Status sequence_erase(Tensor *sequence, int position) {
    if (position > 0 && position < sequence->items.count - 1) {
        return move_to_new_store(sequence, position, NULL);
    }
    sequence->items.items += position == 0;
    sequence->items.count--;
    trim_if_unshared(sequence);
    return TENON_OK;
}
