/* For forked processes that must not keep this command's pipes and files open. */
#pragma once

void descriptors_close_from(int first);
