/* Runs one function on several threads. */
#pragma once
#include "measure.h"
#include <pthread.h>

/* Runs work(0) on this thread, and work(1), work(2), ... on others. */
static inline void run_on_threads(int count, void *(*work)(void *))
{
    pthread_t threads[count];
    for (intptr_t t = 1; t < count; t++)
        CHECK(-pthread_create(&threads[t], NULL, work, (void *)t));
    work(0);
    for (int t = 1; t < count; t++)
        pthread_join(threads[t], NULL);
}
