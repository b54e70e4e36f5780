/* Finds the word with the least edit distance from a mistyped one. */
#include "proto/util/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_WORD 32

/* Counts the letters that are added, removed, replaced or swapped with their neighbour. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			int differs = tolower((unsigned char)a[i - 1]) !=
				      tolower((unsigned char)b[j - 1]);
			size_t added = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			cost[i][j] = MIN(added, cost[i - 1][j - 1] + differs);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
	const char *typed = suggestion->typed;
	size_t length = strlen(typed);
	if (length > LONGEST_WORD || strlen(candidate) > LONGEST_WORD)
		return;
	size_t distance = edit_distance(typed, length, candidate, strlen(candidate));
	if (length >= 3 && strncmp(typed, candidate, length) == 0)
		distance = MIN(distance, 1);
	if (distance > (length > 4 ? 2 : 1))
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}

const char *suggestion_text(struct suggestion *suggestion, const char *prefix)
{
	if (!suggestion->best)
		return "";
	snprintf(suggestion->text, sizeof(suggestion->text), "; did you mean %s%s?", prefix,
		 suggestion->best);
	return suggestion->text;
}
