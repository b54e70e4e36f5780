/* Keeps the stand-in CUPTI's activity attributes and its type of thread ids. */
#include "tests/standin/cupti/attributes.h"

#include "tests/standin/cupti/buffers.h"
#include "tests/standin/cupti/entry.h"
#include "tests/standin/cupti/release.h"

#include <pthread.h>
#include <unistd.h>

static atomic_bool system_thread_ids, host_pinned;
static atomic_size_t pool_limit, device_buffer_bytes;

__attribute__((constructor)) void attributes_reset(void)
{
	buffer_settings.per_thread = release.per_thread_buffers;
	buffer_settings.promised_zeroed = false;
	buffer_settings.period_ms = 0;
	system_thread_ids = false;
	host_pinned = true;
	pool_limit = 250;
	device_buffer_bytes = 3200000;
}

uint32_t attributes_thread_id(void)
{
	return system_thread_ids ? (uint32_t)gettid() : (uint32_t)pthread_self();
}

STANDIN_EXPORT size_t standin_cupti_pool_limit(void)
{
	return pool_limit;
}

/* NULL if the attribute is not a flag. */
static atomic_bool *find_flag(CUpti_ActivityAttribute attribute)
{
	switch (attribute) {
	case CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER:
		return &buffer_settings.promised_zeroed;
	case CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER:
		return &buffer_settings.per_thread;
	case CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED:
		return &host_pinned;
	default:
		return NULL;
	}
}

/* NULL if the attribute is not a size. */
static atomic_size_t *find_size(CUpti_ActivityAttribute attribute)
{
	switch (attribute) {
	case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT:
		return &pool_limit;
	case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE:
		return &device_buffer_bytes;
	default:
		return NULL;
	}
}

static CUptiResult check_arguments(CUpti_ActivityAttribute attribute, const size_t *value_bytes,
				   const void *value)
{
	if (!value_bytes || !value || (!find_flag(attribute) && !find_size(attribute)))
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (*value_bytes < (find_flag(attribute) ? sizeof(uint8_t) : sizeof(size_t)))
		return CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute,
						     size_t *value_bytes, void *value)
{
	ENTER(attribute);
	CUptiResult result = check_arguments(attribute, value_bytes, value);
	if (result != CUPTI_SUCCESS)
		return result;
	if (find_flag(attribute))
		*find_flag(attribute) = *(const uint8_t *)value;
	else
		*find_size(attribute) = *(const size_t *)value;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute,
						     size_t *value_bytes, void *value)
{
	ENTER(attribute);
	CUptiResult result = check_arguments(attribute, value_bytes, value);
	if (result != CUPTI_SUCCESS)
		return result;
	if (find_flag(attribute))
		*(uint8_t *)value = *find_flag(attribute);
	else
		*(size_t *)value = *find_size(attribute);
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityFlushPeriod(uint32_t period_ms)
{
	ENTER(period_ms);
	buffer_settings.period_ms = period_ms;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
	ENTER(type);
	system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType *type)
{
	ENTER(0);
	if (!type)
		return CUPTI_ERROR_INVALID_PARAMETER;
	*type = system_thread_ids ? CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM
				  : CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
	return CUPTI_SUCCESS;
}
