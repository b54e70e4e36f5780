/* Replaces the dashboard's server in a build without Chart.js, and says what is missing. */
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/web/web.h"

int web_serve(const struct invocation *invocation)
{
	(void)invocation;
	return report_failure("this kprofctl was built without the dashboard: "
			      "install libjs-chart.js (3 or later), and build again");
}
