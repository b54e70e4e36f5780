/* Works out a collective's operation, communicator and size from its kernel and PyTorch's words. */
#include "tools/kprofctl/import/formats/nccl_kernel.h"

#include <stdio.h>
#include <sys/param.h>

#include "proto/model/collectives.h"
#include "proto/util/array.h"
#include "proto/util/text.h"

/* Larger counts are no real ones, and their products might overflow. */
#define MAX_ELEMENTS (UINT64_C(1) << 56)

void nccl_details_clear(struct nccl_details *details)
{
	for (int detail = 0; detail < NCCL_DETAIL_COUNT; detail++)
		details->texts[detail][0] = '\0';
}

void nccl_details_set(struct nccl_details *details, enum nccl_detail detail,
		      struct json_value value)
{
	size_t length = MIN(value.length, sizeof(*details->texts) - 1);
	memcpy(details->texts[detail], value.text, length);
	details->texts[detail][length] = '\0';
}

/* PyTorch has many names for each, such as _allgather_base and all_gather_into_tensor_coalesced. */
static enum collective_operation operation_of(const char *name, enum collective_operation otherwise)
{
	char letters[sizeof(((struct nccl_details *)NULL)->texts[0])];
	char *end = letters;
	for (; *name; name++)
		if (*name != '_')
			*end++ = *name;
	*end = '\0';
	size_t longest = 0;
	for (enum collective_operation each = 0; each <= COLLECTIVE_RECV; each++) {
		const char *text = collective_operation_name(each);
		if (strlen(text) > longest && strcasestr(letters, text)) {
			longest = strlen(text);
			otherwise = each;
		}
	}
	return otherwise;
}

/* Returns 0 for a type that is not known. */
static uint64_t element_bytes(const char *type)
{
	static const struct {
		const char *name;
		unsigned bytes;
	} types[] = {
		{"Byte", 1},   {"Char", 1},   {"Bool", 1},         {"Short", 2},
		{"UInt16", 2}, {"Half", 2},   {"BFloat16", 2},     {"Int", 4},
		{"UInt32", 4}, {"Float", 4},  {"ComplexHalf", 4},  {"Long", 8},
		{"UInt64", 8}, {"Double", 8}, {"ComplexFloat", 8}, {"ComplexDouble", 16},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
		if (strcmp(type, types[i].name) == 0)
			return types[i].bytes;
	return strncmp(type, "Float8", strlen("Float8")) == 0;
}

static uint64_t number_of(const struct nccl_details *details, enum nccl_detail detail,
			  uint64_t most)
{
	uint64_t number;
	return text_parse_unsigned(details->texts[detail], most, &number) == 0 ? number
									       : VALUE_UNKNOWN;
}

/* PyTorch counts whole tensors, and NCCL one rank's part of those that are spread over the ranks.
 */
static uint64_t message_bytes(const struct nccl_details *details,
			      enum collective_operation operation, uint64_t ranks)
{
	uint64_t input = number_of(details, NCCL_INPUT_ELEMENTS, MAX_ELEMENTS);
	uint64_t output = number_of(details, NCCL_OUTPUT_ELEMENTS, MAX_ELEMENTS);
	uint64_t bytes = element_bytes(details->texts[NCCL_ELEMENT_TYPE]);
	if (output != VALUE_UNKNOWN && bytes &&
	    (operation == COLLECTIVE_SCATTER || operation == COLLECTIVE_REDUCE_SCATTER))
		return output * bytes;
	if (input == VALUE_UNKNOWN || !bytes)
		return VALUE_UNKNOWN;
	if (operation != COLLECTIVE_ALL_TO_ALL && operation != COLLECTIVE_REDUCE_SCATTER)
		return input * bytes;
	return ranks == VALUE_UNKNOWN ? VALUE_UNKNOWN : input * bytes / ranks;
}

int nccl_kernel_convert(struct spool *spool, const void *name, size_t name_bytes,
			const struct nccl_details *details, struct spool_record *record)
{
	static const struct nccl_details none;
	enum collective_operation operation;
	if (record->kind != KPROF__KIND__KIND_KERNEL || !name_bytes ||
	    !collective_parse_kernel(name, name_bytes, &operation))
		return 0;
	details = details ?: &none;
	operation = operation_of(details->texts[NCCL_COLLECTIVE_NAME], operation);
	uint64_t ranks = number_of(details, NCCL_GROUP_SIZE, INT32_MAX) ?: VALUE_UNKNOWN;

	char stream[40] = COMMUNICATOR_OF_STREAM "unknown";
	if (record->lane != VALUE_UNKNOWN)
		snprintf(stream, sizeof(stream), COMMUNICATOR_OF_STREAM "%" PRIu64, record->lane);
	const char *communicator = details->texts[NCCL_GROUP_NAME];
	if (!*communicator && strpbrk(details->texts[NCCL_GROUP_RANKS], "0123456789"))
		communicator = details->texts[NCCL_GROUP_RANKS];
	struct spool_signature signature = {
		.kind = KPROF__KIND__KIND_COLLECTIVE,
		.category = *communicator ? communicator : stream,
		.name = (const uint8_t *)collective_operation_name(operation),
		.name_bytes = strlen(collective_operation_name(operation)),
		.shape = shape_none,
	};
	SPOOL_COLLECTIVE_RANKS(signature.shape) = (uint32_t)ranks;

	uint64_t correlation = record->correlation;
	spool_record_clear_details(record);
	record->correlation = correlation;
	record->kind = KPROF__KIND__KIND_COLLECTIVE;
	record->bytes = message_bytes(details, operation, ranks);
	int rc = spool_signature(spool, &signature, record);
	return rc < 0 ? rc : 1;
}
