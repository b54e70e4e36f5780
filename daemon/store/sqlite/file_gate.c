/* Lets readers into the file, and waits for them to leave. */
#include "daemon/store/sqlite/file_gate.h"

bool file_gate_enter(struct file_gate *gate)
{
	if (pthread_rwlock_tryrdlock(&gate->readers) != 0)
		return false;
	if (!gate->closed)
		return true;
	file_gate_leave(gate);
	return false;
}

void file_gate_leave(struct file_gate *gate)
{
	pthread_rwlock_unlock(&gate->readers);
}

void file_gate_close(struct file_gate *gate)
{
	gate->closed = true;
	pthread_rwlock_wrlock(&gate->readers);
	pthread_rwlock_unlock(&gate->readers);
}

void file_gate_open(struct file_gate *gate)
{
	gate->generation++;
	gate->damage_seen = false;
	gate->closed = false;
}
