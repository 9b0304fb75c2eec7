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
} occupant;

static herr_t sit(hid_t list, const char *name, void *data)
{
    (void)list, (void)name, (void)data;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += occupant.seconds;
    sem_post(&occupant.has_entered);
    occupant.gave_up = sem_timedwait(&occupant.may_leave, &deadline) != 0;
    return 1;
}

static void *enter(void *unused)
{
    if (H5Piterate(H5P_DATASET_XFER, NULL, sit, NULL) != 1)
        abort();
    return unused;
}

/* For at most so many seconds. */
static inline void occupy(int seconds)
{
    occupant.seconds = seconds;
    sem_init(&occupant.has_entered, 0, 0);
    sem_init(&occupant.may_leave, 0, 0);
    if (pthread_create(&occupant.thread, NULL, enter, NULL))
        abort();
    sem_wait(&occupant.has_entered);
}

/* Says whether the occupant was still there. */
static inline int vacate(void)
{
    sem_post(&occupant.may_leave);
    pthread_join(occupant.thread, NULL);
    return !occupant.gave_up;
}
