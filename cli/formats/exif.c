/* Finds the orientation tag in an EXIF block, which is laid out as a TIFF file. */
#include "exif.h"

static const Orientation UPRIGHT = {false, false, false};

/* By the tag's value. */
static const Orientation ORIENTATIONS[] = {
    [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
    [5] = {true, false, false}, [6] = {true, false, true}, [7] = {true, true, true},
    [8] = {true, true, false},
};

Orientation exif_orientation(Bytes exif) {
    enum { DIRECTORY_OFFSET = 4, ENTRY_BYTES = 12, VALUE_OFFSET = 8, ORIENTATION_TAG = 0x0112 };
    bool is_big_endian = bytes_start_with(exif, "MM");
    Bytes directory = bytes_skip(exif, bytes_number(exif, DIRECTORY_OFFSET, 4, is_big_endian));
    Bytes entry = bytes_skip(directory, 2);
    for (uint64_t left = bytes_number(directory, 0, 2, is_big_endian); left > 0; left--) {
        if (bytes_number(entry, 0, 2, is_big_endian) == ORIENTATION_TAG) {
            uint64_t value = bytes_number(entry, VALUE_OFFSET, 2, is_big_endian);
            return value < COUNT_OF(ORIENTATIONS) ? ORIENTATIONS[value] : UPRIGHT;
        }
        entry = bytes_skip(entry, ENTRY_BYTES);
    }
    return UPRIGHT;
}
