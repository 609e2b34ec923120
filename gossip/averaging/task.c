#include "gossip/averaging/task.h"

#include <stdlib.h>

rumor_task *rumor_task_new(const rumor_task *model) {
    rumor_task *task = malloc(sizeof *task);
    if (!task) {
        free(model->output);
        return NULL;
    }
    *task = *model;
    for (size_t i = 0; i < task->input_count; i++)
        rumor_delta_hold(task->inputs[i]);
    rumor_delta_hold(task->own);
    return task;
}

void rumor_task_free(rumor_task *task) {
    for (size_t i = 0; i < task->input_count; i++)
        rumor_delta_release(task->inputs[i]);
    rumor_delta_release(task->own);
    free(task->output);
    free(task);
}

void rumor_task_push(rumor_task_queue *queue, rumor_task *task) {
    task->next = NULL;
    rumor_task_move_all(&(rumor_task_queue){task, task}, queue);
}

rumor_task *rumor_task_pop(rumor_task_queue *queue) {
    rumor_task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}

void rumor_task_move_all(rumor_task_queue *from, rumor_task_queue *to) {
    if (!from->first)
        return;
    if (to->first)
        to->last->next = from->first;
    else
        to->first = from->first;
    to->last = from->last;
    *from = (rumor_task_queue){0};
}

void rumor_task_free_all(rumor_task_queue *queue) {
    for (rumor_task *task; (task = rumor_task_pop(queue));)
        rumor_task_free(task);
}
