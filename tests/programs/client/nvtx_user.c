/* Uses every form of NVTX's calls through NVIDIA's own headers, and knows nothing of kprof. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define EVENT(...)                 \
	(&(nvtxEventAttributes_t){ \
		.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define NARROW(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)
#define WIDE(text) .messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = (text)
#define REGISTERED(handle) \
	.messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = (handle)

static void *end_elsewhere(void *id)
{
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

static void use_default_domain(void)
{
	printf("%d", nvtxRangePushA("push a"));
	printf(" %d", nvtxRangePushW(L"push w \u00e9\u4e16\U0001f600"));
	nvtxNameCategoryA(3, "io");
	printf(" %d", nvtxRangePushEx(EVENT(NARROW("push ex"), .category = 3)));
	nvtxMarkA("mark a");
	nvtxMarkW(L"mark w");
	nvtxMarkEx(EVENT(.category = 4));
	for (int i = 0; i < 3; i++)
		printf(" %d", nvtxRangePop());
	printf(" %d\n", nvtxRangePop() < 0);

	nvtxRangeId_t ids[] = {nvtxRangeStartA("start a"), nvtxRangeStartW(L"start w"),
			       nvtxRangeStartEx(EVENT(WIDE(L"start ex")))};
	pthread_t thread;
	if (pthread_create(&thread, NULL, end_elsewhere, &ids[0]) == 0)
		pthread_join(thread, NULL);
	nvtxRangeEnd(ids[2]);
	nvtxRangeEnd(ids[1]);
	nvtxRangeEnd(12345);
	nvtxRangeStartA("never ended");
}

/* Each domain has a stack of its own, so their ranges may cross. */
static void use_domains(void)
{
	nvtxDomainHandle_t first = nvtxDomainCreateA("first");
	nvtxDomainHandle_t second = nvtxDomainCreateW(L"second");
	nvtxStringHandle_t narrow = nvtxDomainRegisterStringA(first, "registered a");
	nvtxStringHandle_t wide = nvtxDomainRegisterStringW(second, L"registered w");
	nvtxDomainNameCategoryW(second, 3, L"net");
	printf("%d", nvtxDomainRangePushEx(first, EVENT(REGISTERED(narrow), .category = 3)));
	printf(" %d\n", nvtxDomainRangePushEx(second, EVENT(REGISTERED(wide), .category = 3)));
	usleep(1000);
	nvtxDomainRangePop(first);
	nvtxDomainRangePop(second);

	nvtxDomainMarkEx(first, EVENT(NARROW("domain mark")));
	nvtxDomainRangeEnd(first, nvtxDomainRangeStartEx(first, EVENT(NARROW("domain start"))));
	nvtxNameOsThreadA((uint32_t)gettid(), "main");
	nvtxDomainDestroy(first);
}

int main(void)
{
	use_default_domain();
	use_domains();
	return 0;
}
