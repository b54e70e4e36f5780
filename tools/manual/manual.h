/* What is written about kprofctl at build time. */
#pragma once

#include <stdio.h>

void man_page_write(FILE *out);
void completion_write_bash(FILE *out);
void completion_write_zsh(FILE *out);
