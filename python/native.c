/* rumor._native: gossip/rumor.h for Python, described in rumor/_native.pyi. The GIL is released in
 * every call that works or waits, and taken again only for a callback. */
#include <Python.h>

#include "python/watch.h"

enum { WRITABLE = 0x200 }; /* PyBUF_WRITE, which the stable ABI names only from 3.11. */

typedef struct {
    PyObject base;
    rumor *node;             /* NULL once it has left. */
    PyObject *access, *tell; /* Borrowed for one call, so that there is no cycle to collect. */
    PyThreadState *released; /* Not NULL while a call runs without the GIL. */
    PyObject *interrupt;     /* Held back until the call ends. */
    bool busy;
    char *http; /* Owned, or NULL. */
    rumor_loop_watch watch;
} handle;

/* False if an earlier callback raised, and its exception is waiting for the call to end. */
static bool enter_python(handle *self) {
    PyEval_RestoreThread(self->released);
    return !PyErr_Occurred();
}

static bool leave_python(handle *self) {
    bool sound = !PyErr_Occurred();
    self->released = PyEval_SaveThread();
    return sound;
}

/* Ctrl-C, or an exit from a signal handler, may land in any callback. It must not fail the node,
 * whose loop may yet want to finish, so the first is set aside. True if one just was. */
static bool hold_interrupt(handle *self) {
    if (self->interrupt || !PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyObject *type, *traceback;
    PyErr_Fetch(&type, &self->interrupt, &traceback);
    PyErr_NormalizeException(&type, &self->interrupt, &traceback);
    PyException_SetTraceback(self->interrupt, Py_None); /* It shows a view of the node's memory. */
    Py_DecRef(type);
    Py_DecRef(traceback);
    return true;
}

static bool call_access(handle *self, size_t offset, size_t count, float *values, bool writing,
                        bool of_gradients) {
    PyObject *view = enter_python(self)
                         ? PyMemoryView_FromMemory((char *)values,
                                                   (Py_ssize_t)(count * sizeof *values), WRITABLE)
                         : NULL;
    for (bool due = view; due; due = hold_interrupt(self)) /* A copy can safely be repeated. */
        Py_DecRef(PyObject_CallFunction(self->access, "nOii", (Py_ssize_t)(offset * sizeof *values),
                                        view, writing, of_gradients));
    Py_DecRef(view);
    return leave_python(self);
}

static bool on_access(void *context, size_t offset, size_t count, float *values, bool writing) {
    return call_access(context, offset, count, values, writing, false);
}

static bool on_gradients(void *context, size_t offset, size_t count, float *values, bool writing) {
    return call_access(context, offset, count, values, writing, true);
}

/* Calls a method of `tell`. `format` is that of a tuple. */
static void tell(handle *self, const char *name, const char *format, ...) {
    PyObject *method = enter_python(self) ? PyObject_GetAttrString(self->tell, name) : NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = method ? Py_VaBuildValue(format, values) : NULL;
    va_end(values);
    if (arguments)
        Py_DecRef(PyObject_CallObject(method, arguments));
    Py_DecRef(arguments);
    Py_DecRef(method);
    hold_interrupt(self);
    leave_python(self);
}

static rumor_status on_open(void *context, rumor_peer *peer, rumor_error *err) {
    handle *self = context;
    RUMOR_TRY(rumor_loop_watch_open(&self->watch, peer, self->http, err));
    const rumor_dashboard *page = self->watch.dashboard;
    tell(self, "start", "(ssss)", rumor_peer_name(peer), rumor_peer_listen(peer),
         rumor_peer_address(peer), page ? rumor_dashboard_address(page) : "");
    return RUMOR_OK;
}

static void on_close(void *context) {
    rumor_loop_watch_close(&((handle *)context)->watch);
}

static void on_line(void *context, const rumor_journal_line *line) {
    if (line->members)
        tell(context, "member", "(isssiK)", line->warning, line->text, line->name, line->address,
             (int)line->state, (unsigned long long)line->members);
    else
        tell(context, "say", "(is)", line->warning, line->text);
}

static uint64_t on_reading(void *context, const rumor_loop_reading *r) {
    typedef unsigned long long count;
    handle *self = context;
    uint64_t agreement = rumor_loop_watch_read(&self->watch, r);
    // clang-format off
    tell(self, "progress", "({sK sK sK sd sd sd sK sK sd sK sK}dd)",
         "step", (count)r->summary.step,
         "samples", (count)r->summary.samples,
         "cluster_samples", (count)r->cluster_steps,
         "loss", r->mean_loss,
         "lr", r->summary.lr,
         "samples_per_s", r->summary.samples_per_s,
         "members", (count)r->view.members,
         "exchanges", (count)r->view.exchanges,
         "disagreement", r->view.disagreement,
         "bytes_sent", (count)r->traffic.sent,
         "bytes_received", (count)r->traffic.received,
         r->train_s, r->stall_s);
    // clang-format on
    for (size_t i = 0; i < RUMOR_ALERT_KINDS; i++)
        if (self->watch.alerts[i].is_new)
            tell(self, "say", "(is)", true, self->watch.alerts[i].advice);
    return agreement;
}

static bool on_wait(void *context) {
    handle *self = context;
    if (enter_python(self))
        PyErr_CheckSignals();
    return leave_python(self) && !self->interrupt;
}

static bool is_usable(const handle *self) {
    if (!self->node || self->busy)
        PyErr_SetString(PyExc_RuntimeError,
                        self->busy ? "the node is in use by another call" : "the node has left");
    return self->node && !self->busy;
}

static PyObject *run(handle *self, PyObject *args, rumor_code (*call)(rumor *)) {
    if (!is_usable(self) || !PyArg_ParseTuple(args, "OO", &self->access, &self->tell))
        return NULL;
    self->busy = true;
    self->released = PyEval_SaveThread();
    rumor_code code = call(self->node);
    PyEval_RestoreThread(self->released);
    self->busy = false;
    if (self->interrupt && !PyErr_Occurred())
        PyErr_SetObject((PyObject *)Py_TYPE(self->interrupt), self->interrupt);
    Py_CLEAR(self->interrupt);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(code);
}

static PyObject *join(PyObject *self, PyObject *args) {
    return run((handle *)self, args, rumor_join);
}

static PyObject *step(PyObject *self, PyObject *args) {
    return run((handle *)self, args, rumor_step);
}

static PyObject *average_gradients(PyObject *self, PyObject *args) {
    return run((handle *)self, args, rumor_average_gradients);
}

static PyObject *settle(PyObject *self, PyObject *args) {
    return run((handle *)self, args, rumor_settle);
}

static void drop_node(handle *self) {
    rumor *node = self->node;
    self->node = NULL;
    PyThreadState *released = PyEval_SaveThread();
    rumor_leave(node);
    PyEval_RestoreThread(released);
}

static PyObject *leave(PyObject *object, PyObject *unused) {
    (void)unused;
    handle *self = (handle *)object;
    if (self->node && !is_usable(self))
        return NULL;
    /* A failed node has left already, and a traceback may still show a view of its memory. */
    if (self->node && !*rumor_error_message(self->node))
        drop_node(self);
    Py_RETURN_NONE;
}

/* A failure of the next three shows at the join. */
static PyObject *set(PyObject *object, PyObject *args) {
    handle *self = (handle *)object;
    const char *option, *value;
    if (!is_usable(self) || !PyArg_ParseTuple(args, "ss", &option, &value))
        return NULL;
    rumor_set(self->node, option, value);
    Py_RETURN_NONE;
}

static PyObject *describe(PyObject *object, PyObject *args) {
    handle *self = (handle *)object;
    const char *line;
    if (!is_usable(self) || !PyArg_ParseTuple(args, "s", &line))
        return NULL;
    rumor_describe(self->node, line);
    Py_RETURN_NONE;
}

static PyObject *resume(PyObject *object, PyObject *args) {
    handle *self = (handle *)object;
    PyObject *bytes;
    if (!is_usable(self) || !PyArg_ParseTuple(args, "S", &bytes))
        return NULL;
    rumor_resume(self->node, (rumor_span){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)});
    Py_RETURN_NONE;
}

static PyObject *recall(PyObject *object, PyObject *unused) {
    (void)unused;
    handle *self = (handle *)object;
    if (!is_usable(self))
        return NULL;
    rumor_span memory = rumor_recall(self->node);
    return PyBytes_FromStringAndSize(memory.data, (Py_ssize_t)memory.size);
}

static PyObject *report(PyObject *object, PyObject *args) {
    handle *self = (handle *)object;
    const char *figure;
    double value;
    if (!is_usable(self) || !PyArg_ParseTuple(args, "sd", &figure, &value))
        return NULL;
    rumor_report(self->node, figure, value);
    Py_RETURN_NONE;
}

static PyObject *get(PyObject *object, PyObject *args) {
    handle *self = (handle *)object;
    const char *figure;
    if (!is_usable(self) || !PyArg_ParseTuple(args, "s", &figure))
        return NULL;
    return PyFloat_FromDouble(rumor_get(self->node, figure));
}

static PyObject *address(PyObject *object, PyObject *unused) {
    (void)unused;
    handle *self = (handle *)object;
    return is_usable(self) ? PyUnicode_FromString(rumor_node_address(self->node)) : NULL;
}

static PyObject *message(PyObject *object, PyObject *unused) {
    (void)unused;
    handle *self = (handle *)object;
    return is_usable(self) ? PyUnicode_FromString(rumor_error_message(self->node)) : NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    Py_ssize_t weights, fixed;
    int has_gradients;
    const char *http;
    if (!PyArg_ParseTuple(args, "nnpz", &weights, &fixed, &has_gradients, &http))
        return NULL;
    handle *self = (handle *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    if (!(self->node = rumor_new()) || (http && !(self->http = strdup(http)))) {
        Py_DecRef(&self->base);
        return PyErr_NoMemory();
    }
    rumor_share_through(self->node, (size_t)weights, (size_t)fixed, on_access, self);
    rumor_share_gradients(self->node, has_gradients ? on_gradients : NULL);
    rumor_on_watch(self->node, (rumor_watcher){.context = self,
                                               .open = on_open,
                                               .close = on_close,
                                               .hear = on_line,
                                               .read = on_reading});
    rumor_on_wait(self->node, on_wait, self);
    return &self->base;
}

static void destroy(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    drop_node((handle *)self);
    free(((handle *)self)->http);
    PyObject_Free(self);
    Py_DecRef(type);
}

static PyMethodDef methods[] = {
    {"set", set, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"resume", resume, METH_VARARGS, NULL},
    {"recall", recall, METH_NOARGS, NULL},
    {"join", join, METH_VARARGS, NULL},
    {"average_gradients", average_gradients, METH_VARARGS, NULL},
    {"step", step, METH_VARARGS, NULL},
    {"settle", settle, METH_VARARGS, NULL},
    {"leave", leave, METH_NOARGS, NULL},
    {"report", report, METH_VARARGS, NULL},
    {"get", get, METH_VARARGS, NULL},
    {"address", address, METH_NOARGS, NULL},
    {"message", message, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void) {
    static PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {.name = "rumor._native.Handle",
                               .basicsize = sizeof(handle),
                               .flags = Py_TPFLAGS_DEFAULT,
                               .slots = slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rumor._native",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? PyType_FromSpec(&spec) : NULL;
    bool made = type && !PyModule_AddObjectRef(module, "Handle", type) &&
                !PyModule_AddStringConstant(module, "VERSION", rumor_version());
    Py_DecRef(type);
    if (made)
        return module;
    Py_DecRef(module);
    return NULL;
}
