/* A thread that sits in a callback, and so keeps every other out of HDF5. */
#pragma once
#include <hdf5.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

static struct {
    pthread_t thread;
    sem_t has_entered, may_leave;
    int seconds, gave_up;
} blocking_thread;

static herr_t sit(hid_t list, const char *name, void *data)
{
    (void)list, (void)name, (void)data;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += blocking_thread.seconds;
    sem_post(&blocking_thread.has_entered);
    blocking_thread.gave_up = sem_timedwait(&blocking_thread.may_leave, &deadline) != 0;
    return 1;
}

static void *enter(void *unused)
{
    if (H5Piterate(H5P_DATASET_XFER, NULL, sit, NULL) != 1)
        abort();
    return unused;
}

/* For at most so many seconds. */
static inline void block_hdf5(int seconds)
{
    blocking_thread.seconds = seconds;
    sem_init(&blocking_thread.has_entered, 0, 0);
    sem_init(&blocking_thread.may_leave, 0, 0);
    if (pthread_create(&blocking_thread.thread, NULL, enter, NULL))
        abort();
    sem_wait(&blocking_thread.has_entered);
}

/* Says whether the thread was still there. */
static inline int unblock_hdf5(void)
{
    sem_post(&blocking_thread.may_leave);
    pthread_join(blocking_thread.thread, NULL);
    return !blocking_thread.gave_up;
}
