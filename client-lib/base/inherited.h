/*
 * Memory that a forked child has from its parent. The child may neither use nor free it, since
 * another thread of the parent may have been changing it at the moment of the fork.
 */
#pragma once

/* Keeps `memory` reachable, so that a leak checker does not report it. Only for fork handlers. */
void inherited_keep(void *memory);
