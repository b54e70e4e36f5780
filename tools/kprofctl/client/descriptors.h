/* Keeps forked processes from holding this command's pipes and files open. */
#pragma once

/* Closes every descriptor from `first` upwards. */
void descriptors_close_from(int first);
