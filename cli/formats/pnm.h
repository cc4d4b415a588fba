/* Netpbm's PBM, PGM and PPM files, binary or plain. */
#ifndef TENON_CLI_PNM_H
#define TENON_CLI_PNM_H

#include "pixels.h"

bool is_pnm(Bytes file);

/* Grey or RGB, as the file has it. */
bool pnm_decode(Bytes file, Pixels *pixels);

#endif
