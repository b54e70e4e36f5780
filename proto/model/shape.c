/* Converts shapes to and from messages. */
#include "proto/model/shape.h"

#include <errno.h>
#include <string.h>

const struct shape shape_none = {
	.grid = {SHAPE_UNKNOWN, SHAPE_UNKNOWN, SHAPE_UNKNOWN},
	.block = {SHAPE_UNKNOWN, SHAPE_UNKNOWN, SHAPE_UNKNOWN},
	.registers = SHAPE_UNKNOWN,
	.shared_bytes = SHAPE_UNKNOWN,
	.static_shared_bytes = SHAPE_UNKNOWN,
};

bool shape_is_none(const struct shape *shape)
{
	return memcmp(shape, &shape_none, sizeof(*shape)) == 0;
}

void shape_to_message(const struct shape *shape, Kprof__Shape *message)
{
	kprof__shape__init(message);
	message->n_grid = shape->grid[0] == SHAPE_UNKNOWN ? 0 : 3;
	message->grid = (uint32_t *)shape->grid;
	message->n_block = shape->block[0] == SHAPE_UNKNOWN ? 0 : 3;
	message->block = (uint32_t *)shape->block;
	message->has_registers = shape->registers != SHAPE_UNKNOWN;
	message->registers = shape->registers;
	message->has_shared_bytes = shape->shared_bytes != SHAPE_UNKNOWN;
	message->shared_bytes = shape->shared_bytes;
	message->has_static_shared_bytes = shape->static_shared_bytes != SHAPE_UNKNOWN;
	message->static_shared_bytes = shape->static_shared_bytes;
}

int shape_from_message(const Kprof__Shape *message, struct shape *shape)
{
	*shape = shape_none;
	if (!message)
		return 0;
	if ((message->n_grid && message->n_grid != 3) ||
	    (message->n_block && message->n_block != 3))
		return -EBADMSG;
	if (message->n_grid)
		memcpy(shape->grid, message->grid, sizeof(shape->grid));
	if (message->n_block)
		memcpy(shape->block, message->block, sizeof(shape->block));
	if (message->has_registers)
		shape->registers = message->registers;
	if (message->has_shared_bytes)
		shape->shared_bytes = message->shared_bytes;
	if (message->has_static_shared_bytes)
		shape->static_shared_bytes = message->static_shared_bytes;
	return 0;
}
