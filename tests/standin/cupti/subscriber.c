/* Implements CUPTI's Callback API, which allows one subscriber. */
#include "tests/standin/cupti/subscriber.h"

#include "tests/standin/cupti/call_set.h"
#include "tests/standin/cupti/entry.h"

struct CUpti_Subscriber_st {
	atomic_bool taken;
	_Atomic(CUpti_CallbackFunc) callback;
	void *_Atomic data;
	struct call_set enabled[CUPTI_CB_DOMAIN_SIZE];
};

static struct CUpti_Subscriber_st subscription;

bool subscriber_hears_calls(void)
{
	return subscription.enabled[CUPTI_CB_DOMAIN_DRIVER_API].count ||
	       subscription.enabled[CUPTI_CB_DOMAIN_RUNTIME_API].count;
}

static void report_site(const struct work *call, CUpti_CallbackData *details)
{
	CUpti_CallbackDomain domain = call->kind == CUPTI_ACTIVITY_KIND_DRIVER
					      ? CUPTI_CB_DOMAIN_DRIVER_API
					      : CUPTI_CB_DOMAIN_RUNTIME_API;
	CUpti_CallbackFunc callback = subscription.callback;
	if (callback && subscription.enabled[domain].has[call->call])
		callback(subscription.data, domain, call->call, details);
}

void subscriber_report_call(const struct work *call)
{
	uint64_t client_data = 0;
	CUpti_CallbackData details = {.callbackSite = CUPTI_API_ENTER,
				      .functionName = "",
				      .correlationData = &client_data,
				      .correlationId = call->correlation};
	report_site(call, &details);
	details.callbackSite = CUPTI_API_EXIT;
	report_site(call, &details);
}

void subscriber_forget(void)
{
	for (size_t domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
		call_set_put_all(&subscription.enabled[domain], false);
	subscription.callback = NULL;
	subscription.taken = false;
}

static bool is_subscribed(CUpti_SubscriberHandle subscriber)
{
	return subscriber == &subscription && subscription.taken;
}

static bool is_domain(CUpti_CallbackDomain domain)
{
	return domain != CUPTI_CB_DOMAIN_INVALID && domain < CUPTI_CB_DOMAIN_SIZE;
}

STANDIN_EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber,
					  CUpti_CallbackFunc callback, void *data)
{
	ENTER(0);
	if (!subscriber)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (atomic_exchange(&subscription.taken, true))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	subscription.data = data;
	subscription.callback = callback;
	*subscriber = &subscription;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	ENTER(0);
	if (!is_subscribed(subscriber))
		return CUPTI_ERROR_INVALID_PARAMETER;
	subscriber_forget();
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
					       CUpti_CallbackDomain domain, CUpti_CallbackId call)
{
	ENTER(enable ? (long)call : -(long)call);
	if (!is_subscribed(subscriber) || !is_domain(domain) || call >= CALL_SET_SIZE)
		return CUPTI_ERROR_INVALID_PARAMETER;
	call_set_put(&subscription.enabled[domain], call, enable);
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
					     CUpti_CallbackDomain domain)
{
	ENTER(enable ? (long)domain : -(long)domain);
	if (!is_subscribed(subscriber) || !is_domain(domain))
		return CUPTI_ERROR_INVALID_PARAMETER;
	call_set_put_all(&subscription.enabled[domain], enable);
	return CUPTI_SUCCESS;
}
