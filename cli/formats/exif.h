/* The one thing that the tool needs from EXIF: which way up a picture is. */
#ifndef TENON_CLI_EXIF_H
#define TENON_CLI_EXIF_H

#include "bytes.h"

/* How to get from a position in the upright picture to the stored one, in this order. */
typedef struct Orientation {
    bool transposes;
    bool mirrors_x;
    bool mirrors_y;
} Orientation;

/* An EXIF block that is empty or damaged counts as upright. */
Orientation exif_orientation(Bytes exif);

#endif
