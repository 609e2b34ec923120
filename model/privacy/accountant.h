/* model/privacy/accountant.h: what steps of DP-SGD cost, in Rényi differential privacy (RDP). Any
 * thread.
 *
 * A step takes each row with the chance `rate`, and adds Gaussian noise of `noise` times the
 * clipping norm. Two sets of rows are neighbours if one is the other with a row added. Costs at one
 * order add up, even if each step's rate and noise are chosen from the results of those before,
 * provided that their sum is held under a bound that was fixed beforehand (Feldman and Zrnic, arXiv
 * 2008.11193). */
#pragma once

enum { RUMOR_LEAST_ORDER = 2, RUMOR_MOST_ORDER = 4096 };

/* The cost of one step (Mironov, Talwar and Zhang, arXiv 1908.10530). `rate` is in (0, 1]. */
double rumor_rdp_of_step(unsigned order, double rate, double noise);
/* The epsilon that a total cost gives at `delta` (Balle et al., arXiv 1905.09982). It is the cost
 * plus a constant. */
double rumor_rdp_epsilon(unsigned order, double cost, double delta);
/* The least noise, to a millionth of it, with which a step costs no more than `cost`. Infinite if
 * no useful amount is enough. */
double rumor_rdp_noise(unsigned order, double rate, double cost);
/* The order at which `steps` equal steps reach `epsilon` with the least noise. */
unsigned rumor_rdp_best_order(double epsilon, double delta, double rate, double steps);
